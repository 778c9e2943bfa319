//! Classifies driver errors as transient or permanent, and converts them to `StoreError`.

use std::error::Error;
use std::io;

use deadpool_postgres::{HookError, PoolError};
use tokio_postgres::error::{DbError, SqlState};

use crate::StoreError;

const SERVER_REMEDIATION: &str =
    "check that it is running, and the host and port in the database URL";
const TLS_REMEDIATION: &str = "set sslrootcert in the database URL to the file of the server's CA and use the host name \
     in its certificate; if the server has no TLS and the network is trusted, set sslmode=disable";

pub(super) enum PostgresError {
    Driver(tokio_postgres::Error),
    TimedOut,
    InvalidUtf8,
    Closed,
}

impl From<tokio_postgres::Error> for PostgresError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(error)
    }
}

impl From<PoolError> for PostgresError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => {
                Self::Driver(error)
            }
            PoolError::Timeout(_) => Self::TimedOut,
            PoolError::Closed | PoolError::NoRuntimeSpecified | PoolError::PostCreateHook(_) => {
                Self::Closed
            }
        }
    }
}

impl PostgresError {
    /// Returns `true` for errors typical of a server restart or a network fault.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Driver(error) => match error.code() {
                Some(state) => state.code().starts_with("08") || state.code().starts_with("57P"),
                None => {
                    error.is_closed()
                        || error.source().is_some_and(|source| source.is::<io::Error>())
                }
            },
            Self::TimedOut => true,
            Self::InvalidUtf8 | Self::Closed => false,
        }
    }

    pub fn into_store_error(self, server: &str) -> StoreError {
        let (cause, fix) = match self {
            Self::Driver(error) => match error.as_db_error() {
                Some(db_error) if *db_error.code() == SqlState::DISK_FULL => {
                    return StoreError::DiskFull;
                }
                // Omits the error's detail field, which can contain row data.
                Some(db_error) => {
                    (db_error.message().to_owned(), get_server_error_remediation(db_error))
                }
                None => {
                    let cause = error
                        .source()
                        .map_or_else(|| error.to_string(), |source| format!("{error}: {source}"));
                    let fix = get_connection_error_remediation(&cause);
                    (cause, fix)
                }
            },
            Self::TimedOut => ("the request timed out".to_owned(), SERVER_REMEDIATION),
            Self::InvalidUtf8 => ("a stored row is not UTF-8".to_owned(), "restore a backup"),
            Self::Closed => return StoreError::Closed,
        };
        StoreError::Database { server: server.to_owned(), cause, fix: fix.to_owned() }
    }
}

fn get_server_error_remediation(db_error: &DbError) -> &'static str {
    match *db_error.code() {
        SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
            "check the user, password and sslmode in the database URL"
        }
        SqlState::INVALID_CATALOG_NAME => {
            "create the database, or correct its name in the database URL"
        }
        SqlState::INSUFFICIENT_PRIVILEGE | SqlState::INVALID_SCHEMA_NAME => {
            "make this user the owner of the database, or grant it CREATE on a schema and use of the tables"
        }
        SqlState::READ_ONLY_SQL_TRANSACTION => "specify the primary server in the database URL",
        SqlState::UNDEFINED_OBJECT => "use PostgreSQL 14 or newer",
        _ => "see the server's log",
    }
}

/// The driver distinguishes these errors only in the message text.
fn get_connection_error_remediation(cause: &str) -> &'static str {
    // A stopping server closes the connection during the handshake, which no TLS setting fixes.
    if cause.contains("TLS") && !cause.contains("handshake eof") {
        TLS_REMEDIATION
    } else if cause.contains("password") {
        "add the password to the database URL"
    } else {
        SERVER_REMEDIATION
    }
}
