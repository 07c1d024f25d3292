//! What the user has decided about a table's triggers.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::batch::{Change, Changes};
use crate::error::{ErrorKind, Result};
use crate::text::suggest;

/// What to do about a trigger that writing the records would set off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TriggerChoice {
    /// Let it run, as one that feeds a search index must.
    Fire,
    /// Leave it out, as one that records the time of an edit should be.
    Skip,
}

pub type Choices = BTreeMap<String, TriggerChoice>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Update,
    Delete,
    Insert,
}

pub fn events_of(changes: &Changes) -> Vec<Event> {
    let mut events = Vec::new();
    for (_, change) in changes.iter() {
        let event = match change {
            Change::Keep => continue,
            Change::Replace { .. } => Event::Update,
            Change::Drop => Event::Delete,
        };
        if !events.contains(&event) {
            events.push(event);
        }
    }
    events
}

pub struct Trigger<D> {
    pub name: String,
    pub choice: Option<TriggerChoice>,
    /// Those that set it off. An update of other columns only is not among them.
    pub events: Vec<Event>,
    /// What the database needs to set it aside, and put it back.
    pub definition: D,
}

impl<D> Trigger<D> {
    pub fn is_skipped(&self) -> bool {
        self.choice == Some(TriggerChoice::Skip)
    }
}

pub struct Triggers<D>(pub Vec<Trigger<D>>);

impl<D> Triggers<D> {
    /// Those that these events set off. Refuses if any is undecided.
    pub fn set_off_by(&self, events: &[Event]) -> Result<Vec<&Trigger<D>>> {
        self.decided(|trigger| trigger.events.iter().any(|event| events.contains(event)))
    }

    /// Those that are wanted. Refuses if any is undecided.
    pub fn decided(&self, wanted: impl Fn(&Trigger<D>) -> bool) -> Result<Vec<&Trigger<D>>> {
        let triggers = self.0.iter().filter(|trigger| wanted(trigger));
        let undecided = triggers.clone().filter(|trigger| trigger.choice.is_none());
        let undecided: Vec<_> = undecided.map(|trigger| trigger.name.clone()).collect();
        if !undecided.is_empty() {
            return Err(ErrorKind::UndecidedTriggers(undecided).into());
        }
        Ok(triggers.collect())
    }

    /// Notes for the plan. A choice that names no trigger is no error: one project file may serve
    /// databases of several ages.
    pub fn preview(
        &self,
        drops: bool,
        choices: &Choices,
        is_same_name: fn(&str, &str) -> bool,
    ) -> Result<Vec<String>> {
        let events = [Event::Update, Event::Delete];
        let set_off = self.set_off_by(&events[..1 + usize::from(drops)])?;
        let notes = set_off.iter().map(|trigger| match trigger.is_skipped() {
            true => format!("The trigger `{}` is skipped.", trigger.name),
            false => format!("The trigger `{}` fires for each row written.", trigger.name),
        });
        let names = || self.0.iter().map(|trigger| &trigger.name);
        let unknown = (choices.keys()).filter(|key| !names().any(|name| is_same_name(name, key)));
        let unknown = unknown.map(|key| {
            let remedy = suggest(key, names());
            format!("The table has no trigger `{key}`; {remedy}")
        });
        Ok(notes.chain(unknown).collect())
    }
}
