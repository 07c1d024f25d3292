//! The way from every version of a domain to one target, worked out as versions turn up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use crate::error::{Error, ErrorKind, Result};
use crate::registry::Registry;
use crate::resolve::{Direction, Domain, Hop, StepId};
use crate::sandbox::Runner;
use crate::sanity;
use crate::version::Version;

/// Ranges admit any number of versions, and the memory of them must not grow with a store.
const MOST_REMEMBERED: usize = 4096;

pub struct Route {
    pub domain: Arc<Domain>,
    pub target: Version,
    direction: Direction,
    /// Anything above this is refused as newer. What lies past the target, up to here, stays.
    newest: Version,
    /// The next hop from each version whose whole chain is known to exist and to be sane.
    hops: RwLock<BTreeMap<Version, Arc<Hop>>>,
    checked: Mutex<BTreeSet<StepId>>,
}

impl Route {
    pub fn new(
        domain: &Arc<Domain>,
        direction: Direction,
        target: Version,
        newest: Version,
    ) -> Self {
        Self {
            target,
            direction,
            newest,
            domain: Arc::clone(domain),
            hops: RwLock::default(),
            checked: Mutex::default(),
        }
    }

    pub fn chain(&self, from: &Version) -> Result<Vec<Hop>> {
        self.domain.check_kind(from).map_err(Error::usage)?;
        if *from > self.newest {
            return Err(ErrorKind::Newer {
                domain: self.domain.name.clone(),
                version: from.clone(),
                target: self.newest.clone(),
            }
            .into());
        }
        match self.direction.order(from, &self.target) {
            std::cmp::Ordering::Less => self.domain.chain(from, &self.target, self.direction),
            _ => Ok(Vec::new()),
        }
    }

    /// The next hop, or none at the target. Refuses a version that cannot reach the target, and
    /// compiles and checks every step on the way before the first is used.
    pub fn next_hop(&self, from: &Version, runners: &mut Runners) -> Result<Option<Arc<Hop>>> {
        if *from == self.target && *from <= self.newest {
            return Ok(None);
        }
        let known = self.hops.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(hop) = known.get(from) {
            return Ok(Some(Arc::clone(hop)));
        }
        drop(known);

        let chain = self.chain(from)?;
        if chain.is_empty() {
            return Ok(None);
        }
        let mut checked = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        for &step in chain.iter().flat_map(|hop| &hop.steps) {
            if !checked.contains(&step) {
                sanity::check(step, runners)?;
                checked.insert(step);
            }
        }
        let mut known = self.hops.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() > MOST_REMEMBERED {
            known.clear();
        }
        known.extend((chain.into_iter()).map(|hop| (hop.from.clone(), Arc::new(hop))));
        Ok(known.get(from).cloned())
    }
}

/// One thread's runners. Each holds gigabytes of address space, so only the latest are kept.
pub struct Runners {
    pub registry: Arc<Registry>,
    /// By plugin, the most recently used last.
    live: Vec<(usize, Runner)>,
}

const MOST_RUNNERS: usize = 64;

impl Runners {
    pub fn new(registry: &Arc<Registry>) -> Self {
        Self {
            registry: Arc::clone(registry),
            live: Vec::new(),
        }
    }

    pub fn get(&mut self, plugin: usize) -> Result<&mut Runner> {
        match self.live.iter().rposition(|(other, _)| *other == plugin) {
            Some(place) => self.live[place..].rotate_left(1),
            None => {
                let runner = self.registry.runner(plugin)?;
                if self.live.len() == MOST_RUNNERS {
                    self.live.remove(0);
                }
                self.live.push((plugin, runner));
            }
        }
        let last = self.live.len() - 1;
        Ok(&mut self.live[last].1)
    }
}
