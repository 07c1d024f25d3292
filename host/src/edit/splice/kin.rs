//! Tells which old object an edited one was, by what it has in common with that one alone.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::number::as_double;
use super::{Error, Value, fingerprint, hash};

/// Candidates are known by numbers. Several objects may have one, if it does not matter which.
#[derive(Default)]
pub struct Kin {
    /// Who has each feature, unless several do.
    owners: HashMap<u64, Option<u64>>,
    held: HashSet<(u64, u64)>,
}

/// Hashes of an object's set of names, and then of each name and each member.
pub struct Features(Vec<u64>);

impl Features {
    pub fn of(object: &Value) -> Result<Self, Error> {
        let mut all = vec![0_u64];
        for (name, member) in object.members()? {
            let name = hash(name);
            all[0] = all[0].wrapping_add(hash(name));
            all.extend([name, hash((name, fingerprint(member, as_double)?))]);
        }
        Ok(Self(all))
    }
}

impl Kin {
    pub fn add(&mut self, candidate: u64, features: &Features) {
        for &feature in &features.0 {
            let owner = self.owners.entry(feature).or_insert(Some(candidate));
            owner.take_if(|owner| *owner != candidate);
            self.held.insert((candidate, feature));
        }
    }

    /// The candidate that alone has the most of these.
    pub fn closest(&self, features: &Features) -> Option<u64> {
        let mut votes = HashMap::<u64, usize>::new();
        for owner in (features.0.iter()).filter_map(|feature| *self.owners.get(feature)?) {
            *votes.entry(owner).or_default() += 1;
        }
        let best = (votes.into_iter()).max_by_key(|&(owner, count)| (count, Reverse(owner)));
        best.map(|(owner, _)| owner)
    }

    pub fn in_common(&self, candidate: u64, features: &Features) -> usize {
        let is_held = |feature: &&u64| self.held.contains(&(candidate, **feature));
        features.0.iter().filter(is_held).count()
    }

    /// Whether any candidate has just these names.
    pub fn has_names_of(&self, features: &Features) -> bool {
        self.owners.contains_key(&features.0[0])
    }
}
