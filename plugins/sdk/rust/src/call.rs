//! What a step can know and report besides its record.

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::json::{Kind, Value};
use crate::{Result, Steps, Version};

/// The run's parameters: one JSON object, the same for every record.
#[derive(Clone, Debug)]
pub struct Parameters(Cow<'static, str>);

impl Parameters {
    /// Reads one parameter, if it was given.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let value = Value::parse(self.0.as_bytes())?.get_opt(name);
        Ok(value.map_err(|error| format!("bad parameter: {error}"))?)
    }

    /// Reads all the parameters into one type.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        let value = Value::parse(self.0.as_bytes())?.read();
        Ok(value.map_err(|error| format!("bad parameters: {error}"))?)
    }

    /// The object's text.
    pub fn as_json(&self) -> &str {
        &self.0
    }
}

/// What lasts from `prepare` to every call.
pub(crate) struct Prepared {
    parameters: Parameters,
    state: Option<Box<dyn Any>>,
}

impl Prepared {
    #[cfg(target_arch = "wasm32")]
    pub const NOTHING: &Self = &Self {
        parameters: Parameters(Cow::Borrowed("{}")),
        state: None,
    };

    pub fn new<P: Steps>(parameters: String) -> Result<Self> {
        let kind = Value::parse(parameters.as_bytes()).map(|value| value.kind());
        match kind.map_err(|error| format!("bad parameters: {error}"))? {
            Kind::Object => {}
            other => return Err(format!("the parameters must be an object, not {other}").into()),
        }
        let parameters = Parameters(parameters.into());
        let state = P::prepare(&parameters)?;
        Ok(Self { parameters, state })
    }
}

/// Which record a step is working on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Context {
    /// The record's key in its store.
    pub key: String,
    /// The version that the record is coming from.
    pub from_version: Version,
}

/// One call of a step, which may take `&mut Call` as its second argument.
pub struct Call<'a> {
    prepared: &'a Prepared,
    context: &'a str,
    pub(crate) losses: Vec<String>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(crate) fn new(prepared: &'a Prepared, context: &'a str) -> Self {
        Self {
            prepared,
            context,
            losses: Vec::new(),
        }
    }

    /// The run's parameters.
    pub fn parameters(&self) -> &'a Parameters {
        &self.prepared.parameters
    }

    /// What the plugin's `prepare` function returned.
    pub fn prepared<T: 'static>(&self) -> Result<&'a T> {
        let state = self.prepared.state.as_deref();
        state.and_then(<dyn Any>::downcast_ref).ok_or_else(|| {
            let wanted = type_name::<T>();
            format!("no {wanted} was prepared: return one from the plugin's `prepare`").into()
        })
    }

    /// The record's key and version. The step must declare `context: true`.
    pub fn context(&self) -> Result<Context> {
        if self.context.is_empty() {
            return Err(
                "the step reads its context: declare `context: true` for it in `plugin!`".into(),
            );
        }
        let context = Value::parse(self.context.as_bytes()).and_then(|value| value.read());
        Ok(context.map_err(|error| format!("bad context from the host: {error}"))?)
    }

    /// Reports, in one line, a value that was lost or replaced by a guess.
    pub fn report_loss(&mut self, loss: impl fmt::Display) {
        self.losses.push(loss.to_string());
    }
}
