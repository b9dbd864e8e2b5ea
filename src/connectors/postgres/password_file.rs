//! PostgreSQL's password file, `~/.pgpass`.

use std::path::Path;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

/// Where a server on this machine usually has its socket.
pub const SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

/// The password of the first line that matches the connection. A line is `host:port:database:user:password`.
pub fn find(file: &Path, config: &Config) -> Option<String> {
    // As in `psql`, a file that others can read is not used.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
        return None;
    }
    // Every host would get the password, though the file may give it for only one of them.
    let host = match config.get_hosts() {
        [Host::Tcp(name)] => name,
        #[cfg(unix)]
        [Host::Unix(folder)] if SOCKET_FOLDERS.iter().any(|usual| folder == Path::new(usual)) => {
            "localhost"
        }
        #[cfg(unix)]
        [Host::Unix(folder)] => folder.to_str()?,
        _ => return None,
    };
    let port = config.get_ports().first().unwrap_or(&5432).to_string();
    let user = config.get_user().map(str::to_owned).or_else(|| std::env::var("USER").ok())?;
    let wanted = [host, &port, config.get_dbname().unwrap_or(&user), &user];
    std::fs::read_to_string(file).ok()?.lines().filter(|line| !line.starts_with('#')).find_map(
        |line| {
            let fields = fields(line);
            fields
                .iter()
                .zip(wanted)
                .all(|(field, wanted)| field == "*" || field == wanted)
                .then(|| fields.get(4).cloned())?
        },
    )
}

/// Splits at each colon that has no backslash before it.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(characters.next()),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
