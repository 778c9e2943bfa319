//! Parses a database URL with libpq's semantics for `sslmode` and `sslrootcert`, which the driver
//! lacks. Unlike libpq, it verifies the certificate of a remote server by default.

use std::error::Error;
use std::net::IpAddr;
use std::path::PathBuf;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use url::form_urlencoded;

use crate::StoreError;

const URL_FORMAT_HINT: &str = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, \
     and percent-encode special characters (@ is %40, % is %25)";

pub(super) struct Settings {
    pub config: Config,
    pub trust_policy: TrustPolicy,
}

/// Which certificates a server may present.
#[derive(Debug, PartialEq)]
pub(super) enum TrustPolicy {
    Any,
    System,
    File { roots: PathBuf, check_name: bool },
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(build_url_error("it does not start with postgres://"));
        }
        // With an unescaped @ in the password, the driver would parse the remainder as the host,
        // which appears in error messages.
        if url.matches('@').count() > 1 {
            return Err(build_url_error("it has more than one @"));
        }

        let after_password = url.find('@').unwrap_or(0);
        let (base, query) = match url[after_password..].find('?') {
            Some(index) => (&url[..after_password + index], &url[after_password + index + 1..]),
            None => (url, ""),
        };
        let (mut sslmode, mut sslrootcert, mut other_options) = (None, None, Vec::new());
        for pair in query.split('&') {
            // In libpq URLs, `+` is a literal character, not a space.
            match form_urlencoded::parse(pair.replace('+', "%2B").as_bytes()).next() {
                Some((name, value)) if name == "sslmode" => sslmode = Some(value.into_owned()),
                Some((name, value)) if name == "sslrootcert" => {
                    sslrootcert = Some(value.into_owned())
                }
                Some(_) => other_options.push(pair),
                None => {}
            }
        }

        let mut config =
            format!("{base}?{}", other_options.join("&")).parse::<Config>().map_err(|error| {
                match error.source() {
                    // An unknown option may be the remainder of a password, so it must not be
                    // printed.
                    Some(cause) if !query.contains("password=") => {
                        build_url_error(&cause.to_string())
                    }
                    _ => build_url_error("an option is unknown or has an invalid value"),
                }
            })?;
        if config.get_hosts().is_empty() {
            return Err(build_url_error("it has no host"));
        }
        if config.get_application_name().is_none() {
            config.application_name("slack-triage");
        }
        let (mode, trust_policy) =
            resolve_tls_settings(&config, sslmode.as_deref(), sslrootcert.as_deref())?;
        config.ssl_mode(mode);
        Ok(Self { config, trust_policy })
    }

    /// Returns the hosts and ports for error messages.
    pub fn format_server_address(&self) -> String {
        let ports = self.config.get_ports().iter().chain([&5432]).cycle();
        let servers = self.config.get_hosts().iter().zip(ports).map(|(host, port)| match host {
            Host::Tcp(name) => format!("{name}:{port}"),
            Host::Unix(dir) => dir.display().to_string(),
        });
        servers.collect::<Vec<_>>().join(",")
    }
}

fn resolve_tls_settings(
    config: &Config,
    sslmode: Option<&str>,
    roots: Option<&str>,
) -> Result<(SslMode, TrustPolicy), StoreError> {
    let default_sslmode =
        if roots.is_none() && is_local(config) { "prefer" } else { "verify-full" };
    let sslmode = sslmode.unwrap_or(default_sslmode);
    let mode = match sslmode {
        "disable" => return Ok((SslMode::Disable, TrustPolicy::Any)),
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => {
            let cause = "its sslmode is unknown; use disable, allow, prefer, require, verify-ca or verify-full";
            return Err(StoreError::BadUrl(cause.to_owned()));
        }
    };
    if config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)))
        && config.get_hostaddrs().is_empty()
    {
        return Ok((SslMode::Disable, TrustPolicy::Any));
    }
    Ok(match roots {
        // Anyone can obtain a certificate from a public CA, so the host name is always verified.
        Some("system") => (SslMode::Require, TrustPolicy::System),
        Some(path) => {
            (mode, TrustPolicy::File { roots: path.into(), check_name: sslmode == "verify-full" })
        }
        None if sslmode.starts_with("verify") => (mode, TrustPolicy::System),
        None => (mode, TrustPolicy::Any),
    })
}

fn is_local(config: &Config) -> bool {
    config.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name.eq_ignore_ascii_case("localhost")
                    || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        })
}

fn build_url_error(cause: &str) -> StoreError {
    StoreError::BadUrl(format!("{cause}; {URL_FORMAT_HINT}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remote_server_certificate_is_verified_by_default() {
        let build_file_policy =
            |check_name| TrustPolicy::File { roots: "/a b+c.pem".into(), check_name };
        for (url_suffix, mode, trust_policy) in [
            ("db.example/x", SslMode::Require, TrustPolicy::System),
            ("localhost,db.example/x", SslMode::Require, TrustPolicy::System),
            ("localhost/x?hostaddr=192.0.2.1", SslMode::Require, TrustPolicy::System),
            ("localhost/x", SslMode::Prefer, TrustPolicy::Any),
            ("[::1]:5433/x", SslMode::Prefer, TrustPolicy::Any),
            ("%2Frun%2Fpostgresql/x?sslmode=require", SslMode::Disable, TrustPolicy::Any),
            ("db.example/x?sslmode=disable", SslMode::Disable, TrustPolicy::Any),
            ("db.example/x?sslmode=require", SslMode::Require, TrustPolicy::Any),
            ("db.example/x?sslmode=verify-ca", SslMode::Require, TrustPolicy::System),
            (
                "db.example/x?sslmode=prefer&sslrootcert=system",
                SslMode::Require,
                TrustPolicy::System,
            ),
            (
                "db.example/x?sslmode=require&sslrootcert=/a%20b+c.pem",
                SslMode::Require,
                build_file_policy(false),
            ),
            (
                "localhost/x?sslrootcert=/a%20b+c.pem&connect_timeout=3",
                SslMode::Require,
                build_file_policy(true),
            ),
        ] {
            let settings =
                Settings::parse(&format!(" postgres://app:fake?pass/word@{url_suffix}\n")).unwrap();
            assert_eq!(settings.config.get_password(), Some(b"fake?pass/word".as_slice()));
            assert_eq!(
                (settings.config.get_ssl_mode(), settings.trust_policy),
                (mode, trust_policy),
                "{url_suffix}"
            );
        }
    }
}
