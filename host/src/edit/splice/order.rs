//! JavaScript puts the members whose names are integers first, and sorts them. This undoes that.

use std::collections::HashMap;

use super::kin::{Features, Kin};
use super::{Error, Kind, Value, each_within, hash, shown};

/// Stands for every object that JavaScript leaves in its order.
const SORTED: u64 = 0;

/// The orders of a record's objects that have such names.
#[derive(Default)]
pub struct Orders {
    kin: Kin,
    /// The place of each name, by the hash of all the names in order.
    places: HashMap<u64, HashMap<u64, usize>>,
}

impl Orders {
    pub fn of(record: &Value) -> Result<Self, Error> {
        let mut orders = Self::default();
        each_within(None, record, &mut |_, value| {
            if value.kind() != Kind::Object || !has_index(value)? {
                return Ok(());
            }
            let ranks = (value.members()?).map(|(name, _)| index(&name).unwrap_or(u32::MAX));
            let mut order = SORTED;
            if !ranks.is_sorted() {
                let names: Vec<_> = value.members()?.map(|(name, _)| hash(name)).collect();
                order = hash(&names);
                (orders.places).insert(order, names.into_iter().zip(0..).collect());
            }
            orders.kin.add(order, &Features::of(value)?);
            Ok(())
        })?;
        Ok(orders)
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Puts some of a new object's members in the order that they had. Any others go last.
    pub fn restore<T>(
        &self,
        object: &Value,
        members: &mut [(impl AsRef<str>, T)],
    ) -> Result<(), Error> {
        let has_index = || (members.iter()).any(|(name, _)| index(name.as_ref()).is_some());
        if self.is_empty() || members.len() < 2 || !has_index() {
            return Ok(());
        }
        let features = Features::of(object)?;
        match self.kin.closest(&features) {
            None if self.kin.has_names_of(&features) => Err(Error::new(format_args!(
                "the step's language sorts names that are integers, and nothing tells which order \
                 {} had; move it with a declarative step, and edit it in a step of its own",
                shown(object)
            ))),
            order => {
                if let Some(places) = order.and_then(|order| self.places.get(&order)) {
                    members.sort_by_cached_key(|(name, _)| {
                        places.get(&hash(name.as_ref())).unwrap_or(&usize::MAX)
                    });
                }
                Ok(())
            }
        }
    }
}

/// False if JSON that JavaScript wrote has no such name, which would come first in its object.
pub fn may_have_index(text: &[u8]) -> bool {
    (text.windows(3)).any(|start| matches!(start, [b'{', b'"', b'0'..=b'9']))
}

fn has_index(object: &Value) -> Result<bool, Error> {
    Ok(object.members()?.any(|(name, _)| index(&name).is_some()))
}

fn index(name: &str) -> Option<u32> {
    let is_plain = name == "0" || !name.starts_with(['0', '+']);
    (name.parse().ok()).filter(|&index| is_plain && index < u32::MAX)
}
