//! Removing and overwriting members, with a report whenever they held something.

use upcaster_sdk::json::{Kind, Value};
use upcaster_sdk::{Call, Result};

/// Edits one part of a notebook, and names that part in what it reports.
pub struct Losses<'c, 'a> {
    pub call: &'c mut Call<'a>,
    /// Such as `cell 3`, counted from 1.
    pub place: String,
}

impl Losses<'_, '_> {
    pub fn report(&mut self, name: &str, value: &Value) -> Result<()> {
        let is_empty = match value.kind() {
            Kind::Null => true,
            Kind::String => value.as_str()?.is_empty(),
            Kind::Array | Kind::Object => value.is_empty()?,
            Kind::Bool | Kind::Number => false,
        };
        if !is_empty {
            let place = &self.place;
            self.call
                .report_loss(format_args!("{place}: dropped its {name:?}"));
        }
        Ok(())
    }

    pub fn remove(&mut self, object: &mut Value, name: &str) -> Result<()> {
        match object.remove(name)? {
            Some(value) => self.report(name, &value),
            None => Ok(()),
        }
    }

    /// Renames a member, if it is present, over any that has the new name.
    pub fn rename(&mut self, object: &mut Value, from: &str, to: &str) -> Result<()> {
        if object.has(from)? {
            self.remove(object, to)?;
            object.rename(from, to)?;
        }
        Ok(())
    }

    /// Like `rename`, but an absent member counts as `default`.
    pub fn rename_or(
        &mut self,
        object: &mut Value,
        from: &str,
        to: &str,
        default: Option<&str>,
    ) -> Result<()> {
        if !object.has(from)? {
            object.set(from, default)?;
        }
        self.rename(object, from, to)
    }
}
