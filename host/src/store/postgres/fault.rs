//! What an error of the server or the connection means for a run.

use std::fmt::Display;

use postgres::error::SqlState;

use crate::error::{Error, ErrorKind, Result};

pub enum Fault {
    Database(postgres::Error),
    Cancelled,
}

pub type Outcome<T> = Result<T, Fault>;

impl From<postgres::Error> for Fault {
    fn from(error: postgres::Error) -> Self {
        Self::Database(error)
    }
}

/// The classes of SQLSTATE that say nothing about a row: the connection, the transaction's state,
/// the statement itself, and the server's resources and health. A trigger can raise any other.
const NOT_A_ROWS: [&str; 14] = [
    "08", "0A", "25", "28", "3B", "3D", "3F", "40", "42", "53", "55", "57", "58", "XX",
];

impl Fault {
    pub fn code(&self) -> Option<&SqlState> {
        match self {
            Self::Database(error) => error.code(),
            Self::Cancelled => None,
        }
    }

    pub fn is_about_a_row(&self) -> bool {
        (self.code()).is_some_and(|code| !NOT_A_ROWS.iter().any(|c| code.code().starts_with(c)))
    }

    /// Takes the cause, unless the run was cancelled.
    pub fn into_error(self, error: impl FnOnce(String) -> Error) -> Error {
        match self {
            Self::Database(cause) => error(describe(&cause)),
            Self::Cancelled => ErrorKind::Cancelled.into(),
        }
    }
}

/// The client's own `Display` leaves out the cause. Most details quote whole rows.
pub fn describe(error: &postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(error), _) => match error.detail() {
            Some(detail) if error.code().code().starts_with("22") => {
                format!("{} ({})", error.message(), detail.trim_end_matches('.'))
            }
            _ => error.message().to_owned(),
        },
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Like [`Cannot`](crate::error::Cannot), for the server.
pub trait Unable<T> {
    fn unable_to(self, action: impl Display) -> Result<T>;
}

impl<T> Unable<T> for Outcome<T> {
    fn unable_to(self, action: impl Display) -> Result<T> {
        self.map_err(|fault| {
            let code = fault.code().cloned();
            fault.into_error(|cause| {
                let problem = format!("cannot {action}: {cause}");
                let remedy = match code {
                    Some(SqlState::INSUFFICIENT_PRIVILEGE) => {
                        return Error::refused(format!(
                            "{problem}; connect as the table's owner, or grant that privilege"
                        ));
                    }
                    Some(SqlState::LOCK_NOT_AVAILABLE) => {
                        " (`limits.lock_wait_seconds`); run again when the other has finished"
                    }
                    Some(SqlState::READ_ONLY_SQL_TRANSACTION) => "; connect to the primary server",
                    Some(SqlState::ADMIN_SHUTDOWN | SqlState::T_R_DEADLOCK_DETECTED) | None => {
                        "; run again"
                    }
                    _ => "",
                };
                Error::storage(problem + remedy)
            })
        })
    }
}
