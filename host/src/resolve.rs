//! Finds the chain of steps between two versions.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::derive::Shapes;
use crate::error::{Error, ErrorKind, Result};
use crate::locate::Nesting;
use crate::version::{Version, VersionSet};

/// A step, by its plugin's place in the registry and its own place in that plugin's manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId {
    pub plugin: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Up,
    Down,
}

impl Direction {
    /// Less, if `a` comes before `b` on the way.
    pub fn order(self, a: &Version, b: &Version) -> Ordering {
        match self {
            Self::Up => a.cmp(b),
            Self::Down => b.cmp(a),
        }
    }
}

#[derive(Debug)]
pub struct Edge {
    pub direction: Direction,
    pub from: VersionSet,
    pub to: Version,
    pub step: StepId,
}

/// The steps that take a record from one version to the next, in the order they run.
/// There are none between compatible versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hop {
    pub from: Version,
    pub to: Version,
    pub steps: Vec<StepId>,
}

/// A kind of record, and all that the plugins know of its versions.
#[derive(Debug)]
pub struct Domain {
    pub name: String,
    /// The default target.
    pub current: Version,
    pub edges: Vec<Edge>,
    pub compatible: Vec<VersionSet>,
    pub nested: Vec<Nesting>,
    pub shapes: Shapes,
}

impl Domain {
    pub fn check_kind(&self, version: &Version) -> Result<(), String> {
        if version.is_generation() == self.current.is_generation() {
            return Ok(());
        }
        let (version, kind) = (version.to_json(), self.current.kind());
        Err(format!(
            "the version {version} is of the wrong kind: `{}` uses {kind}",
            self.name
        ))
    }

    /// Every version that a step or the manifest names.
    pub fn versions(&self) -> BTreeSet<Version> {
        let ends = (self.edges.iter())
            .flat_map(|edge| edge.from.lowest().into_iter().chain([edge.to.clone()]));
        ends.chain([self.current.clone()]).collect()
    }

    /// A down step may start above the current version, so that an older build can read newer data.
    pub fn newest_to_go_down(&self) -> &Version {
        let sources = self.edges.iter().filter_map(|edge| match &edge.from {
            VersionSet::Exact(from) if edge.direction == Direction::Down => Some(from),
            _ => None,
        });
        sources.fold(&self.current, Ord::max)
    }

    /// The rest of a chain is always the chain from there on, so migrating in stages equals
    /// migrating at once, and records that meet at a version go on together.
    pub fn chain(
        &self,
        from: &Version,
        target: &Version,
        direction: Direction,
    ) -> Result<Vec<Hop>> {
        let search = Search {
            domain: self,
            target,
            direction,
        };
        let distances = from.is_generation().then(|| search.distances());
        let mut chain = Vec::new();
        let mut at = from.clone();
        while at != *target {
            let next = match &distances {
                Some(distances) => search.nearest_to_target(&at, distances),
                None => search.first_match(&at),
            };
            let Some(to) = next else {
                return Err(search.no_path(from));
            };
            let steps = search.edges_from(&at).filter(|edge| edge.to == to);
            let steps = steps.map(|edge| edge.step).collect();
            let from = std::mem::replace(&mut at, to.clone());
            chain.push(Hop { from, to, steps });
        }
        Ok(chain)
    }
}

/// "Before" and "first" are meant in the direction of travel.
struct Search<'a> {
    domain: &'a Domain,
    target: &'a Version,
    direction: Direction,
}

impl Search<'_> {
    fn before(&self, a: &Version, b: &Version) -> bool {
        self.direction.order(a, b).is_lt()
    }

    fn first(&self, versions: impl Iterator<Item = Version>) -> Option<Version> {
        versions.min_by(|a, b| self.direction.order(a, b))
    }

    fn edges(&self) -> impl Iterator<Item = &Edge> {
        (self.domain.edges.iter()).filter(|edge| edge.direction == self.direction)
    }

    fn edges_from<'a>(&'a self, at: &'a Version) -> impl Iterator<Item = &'a Edge> {
        (self.edges()).filter(move |edge| self.before(at, &edge.to) && edge.from.contains(at))
    }

    /// The fewest hops from each generation to the target, breadth first.
    fn distances(&self) -> BTreeMap<&Version, usize> {
        let mut distances = BTreeMap::from([(self.target, 0)]);
        let mut queue = VecDeque::from([(self.target, 0)]);
        while let Some((version, distance)) = queue.pop_front() {
            for edge in self.edges().filter(|edge| edge.to == *version) {
                if let VersionSet::Exact(from) = &edge.from
                    && !distances.contains_key(from)
                {
                    distances.insert(from, distance + 1);
                    queue.push_back((from, distance + 1));
                }
            }
        }
        distances
    }

    /// Among equally short chains, the one that gets furthest first.
    fn nearest_to_target(
        &self,
        at: &Version,
        distances: &BTreeMap<&Version, usize>,
    ) -> Option<Version> {
        self.edges_from(at)
            .filter_map(|edge| Some((distances.get(&edge.to)?, &edge.to)))
            .min_by(|a, b| a.0.cmp(b.0).then_with(|| self.direction.order(b.1, a.1)))
            .map(|(_, to)| to.clone())
    }

    /// The first version that a matching step leads to, so that a wide range never jumps over
    /// a narrower step. Where no step matches, the first compatible version of any use.
    fn first_match(&self, at: &Version) -> Option<Version> {
        let by_step = self.edges_from(at).map(|edge| edge.to.clone());
        self.first(by_step.filter(|to| !self.before(self.target, to)))
            .or_else(|| {
                let compatible = |other: &Version| {
                    (self.domain.compatible.iter())
                        .any(|range| range.contains(at) && range.contains(other))
                };
                let useful = self.sources().chain([self.target.clone()]);
                self.first(useful.filter(|other| self.before(at, other) && compatible(other)))
            })
    }

    /// Where each step that does not pass the target begins.
    fn sources(&self) -> impl Iterator<Item = Version> {
        let within = self
            .edges()
            .filter(|edge| !self.before(self.target, &edge.to));
        within.filter_map(|edge| edge.from.lowest())
    }

    fn no_path(&self, from: &Version) -> Error {
        let mut reachable = BTreeSet::new();
        let mut queue = vec![from.clone()];
        while let Some(at) = queue.pop() {
            let next: Vec<Version> = match at {
                Version::Generation(_) => self.edges_from(&at).map(|e| e.to.clone()).collect(),
                Version::Semantic(_) => Vec::from_iter(self.first_match(&at)),
            };
            queue.extend(next.into_iter().filter(|to| reachable.insert(to.clone())));
        }
        let short = reachable
            .iter()
            .filter(|version| self.before(version, self.target));
        let before = short
            .max_by(|a, b| self.direction.order(a, b))
            .unwrap_or(from);
        let name = &self.domain.name;
        let mut breaking = self.domain.shapes.breaking.iter();
        if let Some(([_, after], fields)) =
            breaking.find(|([a, b], _)| a == before && self.before(a, b))
        {
            return Error::refused(format!(
                "the layout of `{name}` breaks from version {before} to {after}, in {fields}; \
                 add a plugin with a function for that step"
            ));
        }
        let after = self.first(self.sources().filter(|source| self.before(before, source)));
        ErrorKind::NoPath {
            domain: name.clone(),
            from: from.clone(),
            target: self.target.clone(),
            gap: [before.clone(), after.unwrap_or_else(|| self.target.clone())],
            reachable: reachable.into_iter().collect(),
        }
        .into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn domain(current: Version, edges: impl Iterator<Item = (VersionSet, Version)>) -> Domain {
        let edge = |(index, (from, to)): (_, (VersionSet, _))| Edge {
            direction: if from.lowest().as_ref() < Some(&to) {
                Direction::Up
            } else {
                Direction::Down
            },
            from,
            to,
            step: StepId { plugin: 0, index },
        };
        Domain {
            name: "d".into(),
            current,
            edges: edges.enumerate().map(edge).collect(),
            compatible: Vec::new(),
            nested: Vec::new(),
            shapes: Shapes::default(),
        }
    }

    fn minor(minor: u64) -> Version {
        format!("1.{minor}.0").parse().unwrap()
    }

    fn set(text: &str) -> VersionSet {
        serde_json::from_value(text.into()).unwrap()
    }

    fn stops(chain: Result<Vec<Hop>>) -> Option<Vec<Version>> {
        Some(chain.ok()?.into_iter().map(|hop| hop.to).collect())
    }

    fn every_path(edges: &[(u64, u64)], from: u64, target: u64) -> Vec<Vec<u64>> {
        if from == target {
            return vec![vec![]];
        }
        let onward = edges.iter().filter(|(a, b)| *a == from && b > a);
        let paths = onward.flat_map(|&(_, to)| {
            let rests = every_path(edges, to, target).into_iter();
            rests.map(move |rest| [vec![to], rest].concat())
        });
        paths.collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn generations_take_the_shortest_chain_that_gets_furthest_first(
            edges in prop::collection::vec((0..9u64, 0..9u64), 0..30),
            from in 0..9u64,
            target in 0..9u64,
        ) {
            let best = every_path(&edges, from, target)
                .into_iter()
                .min_by_key(|path| (path.len(), std::cmp::Reverse(path.clone())))
                .map(|path| path.into_iter().map(Version::from).collect());
            let exact = |&(a, b): &(u64, u64)| (VersionSet::Exact(a.into()), b.into());
            let forwards = domain(9.into(), edges.iter().map(exact));
            let backwards = domain(9.into(), edges.iter().rev().map(exact));
            prop_assert_eq!(&stops(forwards.chain(&from.into(), &target.into(), Direction::Up)), &best);
            prop_assert_eq!(&stops(backwards.chain(&from.into(), &target.into(), Direction::Up)), &best);

            // Going down is the mirror image.
            let mirror = |version: u64| Version::from(9 - version);
            let mirrored = edges.iter().filter(|(a, b)| a != b).map(|&(a, b)| (VersionSet::Exact(mirror(a)), mirror(b)));
            let down = stops(domain(9.into(), mirrored).chain(&mirror(from), &mirror(target), Direction::Down));
            let down = down.map(|stops| stops.iter().filter_map(Version::generation).map(mirror).collect());
            prop_assert_eq!(&down, &best);

            if let Err(error) = forwards.chain(&from.into(), &target.into(), Direction::Up) {
                let within_reach: Vec<Version> = (from + 1..9)
                    .filter(|&to| !every_path(&edges, from, to).is_empty())
                    .map(Version::from)
                    .collect();
                match error.kind() {
                    ErrorKind::NoPath { reachable, .. } => prop_assert_eq!(reachable, &within_reach),
                    other => prop_assert!(false, "{other:?}"),
                }
            }
        }

        #[test]
        fn semantic_versions_visit_every_version_that_a_step_leads_to(
            edges in prop::collection::vec((0..8u64, 1..5u64, 0..9u64), 0..14),
            from in 0..5u64,
            target in 4..9u64,
        ) {
            let mut expected = Vec::new();
            let mut at = from;
            for to in from + 1..=target {
                let steps: Vec<usize> = (0..edges.len())
                    .filter(|&n| edges[n].2 == to && (edges[n].0..edges[n].0 + edges[n].1).contains(&at))
                    .collect();
                if !steps.is_empty() {
                    expected.push((minor(to), steps));
                    at = to;
                }
            }
            let ranges = edges.iter().map(|&(low, width, to)| {
                (set(&format!(">=1.{low}.0 <1.{}.0", low + width)), minor(to))
            });
            let found = domain(minor(9), ranges).chain(&minor(from), &minor(target), Direction::Up).ok().map(|chain| {
                let hop = |hop: Hop| (hop.to, hop.steps.iter().map(|step| step.index).collect());
                chain.into_iter().map(hop).collect::<Vec<(Version, Vec<usize>)>>()
            });
            prop_assert_eq!(found, (at == target).then_some(expected));
        }
    }

    #[test]
    fn compatible_versions_need_no_step() {
        let mut domain = domain(minor(9), [(set("1.3.0"), minor(5))].into_iter());
        assert!(domain.chain(&minor(1), &minor(7), Direction::Up).is_err());
        domain.compatible = vec![set(">=1.0.0, <1.4.0"), set(">=1.5.0, <1.8.0")];
        let chain = domain.chain(&minor(1), &minor(7), Direction::Up).unwrap();
        let shape: Vec<_> = chain
            .iter()
            .map(|h| (h.to.clone(), h.steps.len()))
            .collect();
        assert_eq!(shape, [(minor(3), 0), (minor(5), 1), (minor(7), 0)]);
        assert!(domain.chain(&minor(1), &minor(8), Direction::Up).is_err());
    }

    #[test]
    fn ranges_read_as_people_write_them() {
        let contains = |range, version: &str| set(range).contains(&version.parse().unwrap());
        assert!(contains("1.2.3", "1.2.3+build7") && !contains("1.2.3", "1.2.4"));
        assert!(contains("1.2", "1.2.9") && !contains("1.2", "1.3.0"));
        assert!(contains("1.x", "1.9.0") && !contains("1.x", "2.0.0"));
        assert!(contains("^1.2 || >= 3.0.0", "3.1.0") && !contains("^1.2 || >= 3.0.0", "2.0.0"));
        assert_eq!(set(">=1.0.0,<2.0.0"), set("< 2.0.0  >=1.0.0"));
        assert_eq!(set(">1.2 <2").lowest(), Some(minor(3)));
        for bad in ["", "3", ">=", "1.0.0 - 2.0.0", "latest"] {
            assert!(serde_json::from_value::<VersionSet>(bad.into()).is_err());
        }
    }
}
