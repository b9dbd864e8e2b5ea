//! Reads a connection's URL, or its `name=value` pairs, as `psql` does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use regex::Regex;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use super::password_file;
use super::tls::{Tls, Verification};
use crate::error::{Error, Result};

type Parameters = BTreeMap<String, String>;

/// The parameters that `psql` takes from the environment if the URL leaves them out. `PGSSLMODE` is not
/// among them, so that only the URL can turn verification off.
const VARIABLES: [(&str, &str); 13] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("dbname", "PGDATABASE"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("require_auth", "PGREQUIREAUTH"),
    ("sslcrl", "PGSSLCRL"),
    ("requirepeer", "PGREQUIREPEER"),
];
/// The parameters that this client does not obey, and that it is safe to ignore.
const IGNORED: [&str; 9] = [
    "client_encoding",
    "fallback_application_name",
    "gssencmode",
    "gsslib",
    "gssdelegation",
    "krbsrvname",
    "sslcompression",
    "sslsni",
    "ssl_max_protocol_version",
];
/// The parameters that this client cannot obey, and that it would be unsafe to ignore.
const UNSUPPORTED: [&str; 7] =
    ["service", "sslpassword", "sslcrl", "sslcrldir", "require_auth", "requirepeer", "replication"];

/// Paths are relative to `folder`.
pub fn parse(url: &str, folder: &Path) -> Result<(Config, Tls)> {
    let mut parameters = parameters_of(url).ok_or_else(unreadable)?;
    parameters.retain(|_, value| !value.is_empty());
    for (name, variable) in VARIABLES {
        if let Ok(value) = std::env::var(variable)
            && !value.is_empty()
            && !(name == "host" && parameters.contains_key("hostaddr"))
        {
            parameters.entry(name.to_owned()).or_insert(value);
        }
    }
    let needs_gss = parameters.get("gssencmode").is_some_and(|mode| mode == "require");
    if let Some(name) = UNSUPPORTED
        .into_iter()
        .find(|name| parameters.contains_key(*name))
        .or(needs_gss.then_some("gssencmode=require"))
    {
        return Err(Error::new(format!("the connection's parameter `{name}` is not supported"))
            .hint(
                "remove it from `url` or from the environment, or run `psql` as a `command` source",
            ));
    }
    parameters.retain(|name, _| !IGNORED.contains(&name.as_str()));
    if !parameters.contains_key("hostaddr") && !parameters.contains_key("host") {
        parameters.insert(
            "host".to_owned(),
            default_host(parameters.get("port").map_or("5432", String::as_str)),
        );
    }
    let (mode, tls) = take_tls(&mut parameters, folder)?;
    let password_file =
        parameters.remove("passfile").map(|path| folder.join(path)).or_else(|| in_home(".pgpass"));

    let mut config = to_config(&parameters)?;
    config.ssl_mode(mode);
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    if let (None, Some(file)) = (config.get_password(), password_file)
        && let Some(password) = password_file::find(&file, &config)
    {
        config.password(password);
    }
    Ok((config, tls))
}

pub fn password_in(url: &str) -> Option<String> {
    parameters_of(url)?.remove("password")
}

fn parameters_of(url: &str) -> Option<Parameters> {
    match url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://")) {
        Some(rest) => parameters_of_url(rest),
        None => parameters_of_pairs(url),
    }
}

/// The message quotes nothing, since any part of a malformed URL may be a part of the password.
fn unreadable() -> Error {
    Error::new("`url` cannot be read, or has a parameter that is not known")
        .hint("write it as postgres://user:password@host/database, with any @, /, ? or % in the password percent-encoded")
}

/// `rest` follows the URL's scheme.
fn parameters_of_url(rest: &str) -> Option<Parameters> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    // A password may hold a `/` or a `?`, so an `@` ends the login unless it follows a server's whole address.
    let is_login = |login: &str| match login.split_once(['/', '?']) {
        Some((server, _)) => server
            .split_once(':')
            .is_some_and(|(_, port)| !port.bytes().all(|byte| byte.is_ascii_digit())),
        None => true,
    };
    let (login, rest) =
        rest.split_once('@').filter(|(login, _)| is_login(login)).unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = address.split_once('/').unwrap_or((address, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = servers
        .split(',')
        .map(|server| {
            server.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((server, ""))
        })
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("host", &hosts),
        ("port", &ports),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=')?);
    }
    Some(pairs.into_iter().map(|(name, value)| (decode(name), decode(value))).collect())
}

/// Reads `host=example.com password='a b'`.
fn parameters_of_pairs(text: &str) -> Option<Parameters> {
    let pair = Regex::new(r"([a-z_]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])*))").ok()?;
    let escape = Regex::new(r"\\(.)").ok()?;
    if text.is_empty() || !pair.replace_all(text, "").trim().is_empty() {
        return None;
    }
    let read = |found: regex::Captures<'_>| {
        Some((
            found[1].to_owned(),
            escape.replace_all(found.get(2).or(found.get(3))?.as_str(), "$1").into_owned(),
        ))
    };
    pair.captures_iter(text).map(read).collect()
}

/// The folder of the server's socket on this machine.
fn default_host(port: &str) -> String {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    password_file::SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost").to_owned()
}

/// Removes the parameters that are about TLS. With no `sslmode`, a server on another machine is verified.
fn take_tls(parameters: &mut Parameters, folder: &Path) -> Result<(SslMode, Tls)> {
    let mut take = |name: &str| parameters.remove(name);
    let is_required = [take("ssl"), take("requiressl")]
        .iter()
        .flatten()
        .any(|value| value == "true" || value == "1");
    let mode = take("sslmode");
    let roots = take("sslrootcert");
    let only_tls_1_3 = take("ssl_min_protocol_version").is_some_and(|version| version == "TLSv1.3");
    let sends_certificate = take("sslcertmode").is_none_or(|mode| mode != "disable");
    let certificate = take("sslcert")
        .map(|path| folder.join(path))
        .or_else(|| in_home(".postgresql/postgresql.crt"));
    let key = take("sslkey")
        .map(|path| folder.join(path))
        .or_else(|| in_home(".postgresql/postgresql.key"));

    let hosts = || {
        ["host", "hostaddr"]
            .into_iter()
            .filter_map(|name| parameters.get(name))
            .flat_map(|hosts| hosts.split(','))
    };
    let is_local = hosts().all(|host| host.starts_with('/') || crate::http::is_loopback_name(host));
    let names_system = roots.as_deref() == Some("system");
    let names_file = roots.is_some() && !names_system;
    let own_roots = match roots {
        _ if names_system => None,
        Some(path) => Some(folder.join(path)),
        None => in_home(".postgresql/root.crt"),
    };
    let issuer_if_known =
        if own_roots.is_some() { Verification::Issuer } else { Verification::None };
    let (ssl_mode, verification) = match mode.as_deref() {
        _ if hosts().all(|host| host.starts_with('/')) => (SslMode::Disable, Verification::None),
        Some("disable") => (SslMode::Disable, Verification::None),
        _ if names_system => (SslMode::Require, Verification::IssuerAndName),
        None if is_local && !names_file => {
            (if is_required { SslMode::Require } else { SslMode::Prefer }, Verification::None)
        }
        Some("allow" | "prefer") => (SslMode::Prefer, issuer_if_known),
        Some("require") => (SslMode::Require, issuer_if_known),
        // Anyone can get a certificate from a public issuer, so with only those the name has to be checked.
        Some("verify-ca") if own_roots.is_some() => (SslMode::Require, Verification::Issuer),
        None | Some("verify-ca" | "verify-full") => (SslMode::Require, Verification::IssuerAndName),
        Some(_) => {
            return Err(Error::new("`sslmode` in `url` is not known")
                .hint("choose from disable, allow, prefer, require, verify-ca and verify-full"));
        }
    };
    let is_verified = verification != Verification::None;
    // Unless the URL asks for verification, the home folder's roots may be meant for another server.
    let trusts_system = is_verified && (own_roots.is_none() || (mode.is_none() && !names_file));
    let client = match certificate {
        Some(certificate) if sends_certificate && ssl_mode != SslMode::Disable => {
            Some((certificate.clone(), key.unwrap_or(certificate)))
        }
        _ => None,
    };
    let roots = if is_verified { own_roots } else { None };
    Ok((ssl_mode, Tls { verification, trusts_system, roots, client, only_tls_1_3 }))
}

/// The file in the user's home folder, if it exists.
fn in_home(path: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path)).filter(|path| path.exists())
}

/// Gives the client library the remaining parameters, under its own names.
fn to_config(parameters: &Parameters) -> Result<Config> {
    let pair = |(name, value): (&String, &String)| {
        let (name, value) = match (name.as_str(), value.as_str()) {
            ("keepalives_count", value) => ("keepalives_retries", value),
            (name @ "target_session_attrs", "primary") => (name, "read-write"),
            (name @ "target_session_attrs", "standby") => (name, "read-only"),
            (name @ "target_session_attrs", "prefer-standby") => (name, "any"),
            other => other,
        };
        let is_name = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        is_name.then(|| format!("{name}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'")))
    };
    let pairs: Option<String> = parameters.iter().map(pair).collect();
    pairs.and_then(|pairs| pairs.parse().ok()).ok_or_else(unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tls_of(url: &str) -> (SslMode, Verification) {
        let (config, tls) = parse(url, Path::new(".")).unwrap();
        (config.get_ssl_mode(), tls.verification)
    }

    #[test]
    fn only_the_url_turns_verification_off_for_a_server_on_another_machine() {
        use Verification::{Issuer, IssuerAndName};
        let cases = [
            ("", SslMode::Require, IssuerAndName),
            ("ssl=true", SslMode::Require, IssuerAndName),
            ("sslrootcert=a.pem", SslMode::Require, IssuerAndName),
            ("sslmode=verify-full", SslMode::Require, IssuerAndName),
            ("sslmode=verify-ca&sslrootcert=a.pem", SslMode::Require, Issuer),
            ("sslmode=require&sslrootcert=a.pem", SslMode::Require, Issuer),
            ("sslmode=require&sslrootcert=system", SslMode::Require, IssuerAndName),
            ("sslmode=require", SslMode::Require, Verification::None),
            ("sslmode=prefer", SslMode::Prefer, Verification::None),
            ("sslmode=disable", SslMode::Disable, Verification::None),
        ];
        for (query, mode, verification) in cases {
            assert_eq!(
                tls_of(&format!("postgres://db.example.com/shop?{query}")),
                (mode, verification),
                "{query}"
            );
        }
        for url in [
            "postgres://localhost/a?host=db.example.com",
            "postgres://localhost,db.example.com/a",
            "host=localhost hostaddr=192.0.2.1",
        ] {
            assert_eq!(tls_of(url), (SslMode::Require, IssuerAndName), "{url}");
        }
    }

    #[test]
    fn a_url_and_its_pairs_name_the_same_server() {
        let url =
            "postgresql://a%40b:p%20'?#@[::1]:6000,h/my%20db?keepalives_count=3&gssencmode=disable";
        let pairs = r"user=a@b password='p \'?#' host=::1,h port = 6000,5432 dbname='my db' keepalives_count=3";
        let config = |text| parse(text, Path::new(".")).unwrap().0;
        assert_eq!(config(url), config(pairs));
        assert_eq!(config(url).get_password(), Some(&b"p '?#"[..]));
    }
}
