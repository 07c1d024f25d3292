//! A connection URL, read as libpq reads it. No message here shows any part of a password.

use std::path::{Path, PathBuf};
use std::time::Duration;

use postgres::config::{ChannelBinding, Host, SslMode};
use postgres::error::SqlState;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::fault::describe;
use super::tls::{self, Check};
use crate::error::{Error, Result};
use crate::text::suggest;

const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// Those that the client reads itself.
const PARAMETERS: [&str; 16] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "options",
    "password",
    "port",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

/// Unless the URL says otherwise. The system's own would wait for minutes, or hours.
const PATIENCE: Duration = Duration::from_secs(30);

/// For the time between transactions. Older servers lack the second.
const NO_TIMEOUTS: &str = "SET statement_timeout = 0;
    SELECT set_config('idle_session_timeout', '0', false)
    WHERE current_setting('idle_session_timeout', true) IS NOT NULL";

fn wrong(problem: impl std::fmt::Display) -> Error {
    Error::usage(format!("the PostgreSQL URL is wrong: {problem}"))
}

/// A URL in its parts, as they were written.
struct Parts<'a> {
    scheme: &'a str,
    credentials: Option<&'a str>,
    place: &'a str,
    parameters: Vec<(&'a str, &'a str)>,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Result<Self> {
        let Some((scheme @ ("postgres" | "postgresql"), rest)) = url.trim().split_once("://")
        else {
            return Err(wrong("write it as postgres://USER@HOST:PORT/DATABASE"));
        };
        let (credentials, rest) = match rest.rsplit_once('@') {
            Some((credentials, rest)) => (Some(credentials), rest),
            None => (None, rest),
        };
        // Otherwise a part of the password might be taken for the host, and shown.
        if credentials.is_some_and(|credentials| credentials.contains(['@', '/', '?'])) {
            return Err(wrong(
                "within a name or a password, write @ as %40, / as %2F and ? as %3F",
            ));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let parameters = query.split('&').filter(|pair| !pair.is_empty());
        let parameters = parameters.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let parts = Self {
            scheme,
            credentials,
            place,
            parameters: parameters.collect(),
        };
        let known = || PARAMETERS.iter().chain(&TLS_PARAMETERS);
        match (parts.parameters.iter()).find(|(name, _)| known().all(|other| other != name)) {
            Some(_) if parts.parameter("password").is_some() => Err(wrong(
                "it has an unknown parameter; within a password, write & as %26",
            )),
            Some((name, _)) => Err(wrong(format_args!(
                "it has the unknown parameter `{name}`; {}",
                suggest(name, known())
            ))),
            None => Ok(parts),
        }
    }

    fn parameter(&self, name: &str) -> Option<String> {
        let (_, value) = self.parameters.iter().rfind(|(other, _)| *other == name)?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        Some(value.into_owned())
    }

    fn without(&self, parameters: &[&str]) -> String {
        let credentials = (self.credentials).map_or(String::new(), |user| format!("{user}@"));
        let mut url = format!("{}://{credentials}{}", self.scheme, self.place);
        let kept = (self.parameters.iter()).filter(|(name, _)| !parameters.contains(name));
        for (n, (name, value)) in kept.enumerate() {
            url += &format!("{}{name}={value}", if n == 0 { '?' } else { '&' });
        }
        url
    }
}

/// The URL as it may be shown or written down.
pub fn without_password(url: &str) -> Result<String> {
    let mut parts = Parts::of(url)?;
    parts.credentials = parts.credentials.and_then(|both| both.split(':').next());
    Ok(parts.without(&["password"]))
}

/// All that is needed to connect, any number of times.
#[derive(Clone)]
pub struct Server {
    config: Config,
    pub tls: MakeRustlsConnect,
    /// Its URL, without the password.
    pub shown: String,
}

impl Server {
    /// The URL's files are relative to `home`.
    pub fn new(url: &str, home: &Path) -> Result<Self> {
        let parts = Parts::of(url)?;
        let config = parts.without(&TLS_PARAMETERS).parse::<Config>();
        let mut config = config.map_err(|error| wrong(describe(&error)))?;
        if config.get_hosts().is_empty() {
            for address in config.get_hostaddrs().to_vec() {
                config.host(&address.to_string());
            }
        }
        if config.get_hosts().is_empty() {
            return Err(wrong(
                "it names no host, and no folder of a socket; add one",
            ));
        }
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("upcaster");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(PATIENCE);
        }
        if parts.parameter("keepalives_idle").is_none() {
            config.keepalives_idle(PATIENCE);
        }

        let [mode, roots, certificate, key] = TLS_PARAMETERS.map(|name| {
            (parts.parameter(name)).or_else(|| variable(&format!("PG{}", name.to_uppercase())))
        });
        let (mode, check) = security(mode.as_deref(), roots.as_deref(), home)?;
        let is_local = (config.get_hosts().iter()).all(|host| !matches!(host, Host::Tcp(_)));
        config.ssl_mode(if is_local { SslMode::Disable } else { mode });
        let identity = match (certificate, key) {
            (Some(certificate), Some(key)) => Some([home.join(certificate), home.join(key)]),
            (None, None) => None,
            _ => return Err(wrong("give both `sslcert` and `sslkey`, or neither")),
        };
        let check = match check {
            _ if config.get_ssl_mode() == SslMode::Disable => Check::Nothing,
            Check::Nothing if config.get_channel_binding() == ChannelBinding::Require => Check::Key,
            check => check,
        };
        Ok(Self {
            tls: tls::connector(check, identity)?,
            shown: without_password(url)?,
            config,
        })
    }

    pub fn connect(&self) -> Result<Client> {
        let connected = self.config.connect(self.tls.clone()).or_else(|error| {
            let tls_failed = std::error::Error::source(&error)
                .and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref())
                .is_some_and(|cause| cause.is::<rustls::Error>());
            let turned_away = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
            if self.config.get_ssl_mode() != SslMode::Prefer || !(tls_failed || turned_away) {
                return Err(error);
            }
            let mut plain = self.config.clone();
            (plain.ssl_mode(SslMode::Disable).connect(self.tls.clone())).map_err(|_| error)
        });
        let patient =
            connected.and_then(|mut client| client.batch_execute(NO_TIMEOUTS).map(|()| client));
        patient.map_err(|error| {
            let cause = describe(&error);
            let remedy = match () {
                () if error.code() == Some(&SqlState::INVALID_PASSWORD)
                    || cause.contains("password") =>
                {
                    "give the password in the URL or in PGPASSWORD"
                }
                () if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => {
                    "close another connection, or raise the limit"
                }
                () if cause.contains("TLS") => "check `sslmode`, `sslrootcert` and the host's name",
                () => "check the URL, and that the server is running",
            };
            let url = &self.shown;
            Error::storage(format!("cannot connect to {url}: {cause}; {remedy}"))
        })
    }
}

fn security(mode: Option<&str>, roots: Option<&str>, home: &Path) -> Result<(SslMode, Check)> {
    if roots == Some("system") {
        return match mode {
            None | Some("verify-full") => Ok((SslMode::Require, Check::Name(None))),
            _ => Err(wrong(
                "`sslrootcert=system` goes only with `sslmode=verify-full`",
            )),
        };
    }
    let usual =
        || Some(dirs::home_dir()?.join(".postgresql/root.crt")).filter(|file| file.exists());
    let roots: Option<PathBuf> = roots.map(|file| home.join(file)).or_else(usual);
    let issuer = roots.clone().map_or(Check::Nothing, Check::Issuer);
    match mode.unwrap_or("prefer") {
        "disable" => Ok((SslMode::Disable, Check::Nothing)),
        "allow" | "prefer" => Ok((SslMode::Prefer, issuer)),
        "verify-ca" | "verify-full" if roots.is_none() => Err(wrong(
            "its `sslmode` needs the certificate of an authority; \
             add `sslrootcert=FILE`, or `sslrootcert=system` for a public one",
        )),
        "require" | "verify-ca" => Ok((SslMode::Require, issuer)),
        "verify-full" => Ok((SslMode::Require, Check::Name(roots))),
        _ => Err(wrong(
            "`sslmode` must be disable, prefer, require, verify-ca or verify-full",
        )),
    }
}
