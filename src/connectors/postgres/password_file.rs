//! PostgreSQL's password file, `~/.pgpass`.

use std::path::Path;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

/// The password of the first line that matches the connection. A line is `host:port:database:user:password`.
pub fn find(file: &Path, config: &Config) -> Option<String> {
    // Every host would get the password, though the file may give it for only one of them.
    let host = match config.get_hosts() {
        [Host::Tcp(name)] => name,
        [_] => "localhost",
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
