//! `upcaster._native`, which the Python package wraps. Settings, reports and errors cross as JSON,
//! and records as bytes.

mod batch;
mod column;
mod migrator;
mod os;
mod project;
mod settings;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

pyo3::create_exception!(
    _native,
    Stale,
    PyException,
    "The migrator was interrupted or forked, and a new one must take its place."
);

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::Stale;
    #[pymodule_export]
    use crate::column::Memory;
    #[pymodule_export]
    use crate::migrator::{Migrator, Upcaster};
    #[pymodule_export]
    use crate::project::serve;

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::os::count_forks();
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}

fn to_json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

fn from_json<T: DeserializeOwned>(text: &str) -> upcaster::Result<T> {
    // By way of a value, so that a message has no place in text that the caller never saw.
    let value: serde_json::Value = serde_json::from_str(text).map_err(usage)?;
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next_back() {
        Some(Segment::Map { key }) => usage(format!("`{key}`: {}", error.inner())),
        _ => usage(error.inner()),
    })
}

fn usage(problem: impl ToString) -> upcaster::Error {
    upcaster::ErrorKind::Usage(problem.to_string()).into()
}

/// The package's own exception for an error.
fn exception(error: upcaster::Error) -> PyErr {
    let made = Python::attach(|py| {
        let errors = py.import("upcaster._errors")?;
        (errors.call_method1("from_json", (to_json(&error)?,))).map(PyErr::from_value)
    });
    made.unwrap_or_else(|failure| failure)
}
