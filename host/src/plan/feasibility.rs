//! Holds the whole set of targets to the plugins' `requires` and `incompatible` rules, and finds
//! the nearest sets that would do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::fmt;

use serde::Serialize;

use super::{Plan, StorePlan};
use crate::history::Versions;
use crate::manifest::Rule;
use crate::registry::Registry;
use crate::resolve::Direction;
use crate::text::list;
use crate::version::{Version, VersionSet};

const MOST_ALTERNATIVES: usize = 3;

/// The search is exponential at worst, and a refusal should be quick.
const MOST_SETS_TRIED: usize = 50_000;

/// Why a set of targets is refused, and what would work.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Infeasible {
    /// Each rule that it breaks.
    pub broken: Vec<BrokenRule>,
    /// The nearest sets of targets that break none and can be reached, nearest first.
    pub alternatives: Vec<BTreeMap<String, Version>>,
}

/// One of a plugin's rules, as a set of targets breaks it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BrokenRule {
    /// What does not go together.
    pub problem: String,
    /// The plugin's reason.
    pub reason: Option<String>,
    /// Where that is documented.
    pub source: Option<String>,
    /// The plugin's name.
    pub plugin: String,
}

impl fmt::Display for BrokenRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.problem)?;
        (self.reason.iter()).try_for_each(|reason| write!(f, ": {reason}"))?;
        write!(
            f,
            " ({})",
            self.source
                .as_ref()
                .unwrap_or(&format!("plugin {}", self.plugin))
        )
    }
}

impl Infeasible {
    /// Each alternative as the flags that ask for it.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.alternatives.iter().map(|targets| {
            let flags = targets
                .iter()
                .map(|(domain, version)| format!("--to {domain}={version}"));
            flags.collect::<Vec<_>>().join(" ")
        })
    }
}

/// Where one domain is, and where it could go.
#[derive(Default)]
struct Choices {
    present: BTreeSet<Version>,
    /// Where its stores are asked to go, and then each other way that it could end, with how
    /// many versions away from that it is.
    ends: Vec<(BTreeSet<Version>, usize)>,
    is_fixed: bool,
    direction: Direction,
}

/// For each domain, a place in its `ends`.
type Pick<'a> = BTreeMap<&'a str, usize>;

struct Constraint<'a> {
    rule: &'a Rule,
    is_required: bool,
    plugin: &'a str,
}

struct Judge<'a> {
    domains: BTreeMap<&'a str, Choices>,
    constraints: Vec<Constraint<'a>>,
}

impl Registry {
    fn constraints(&self) -> impl Iterator<Item = Constraint<'_>> {
        self.plugins.iter().flat_map(|plugin| {
            let (rules, plugin) = (&plugin.manifest.compatibility, &*plugin.manifest.name);
            let rules = (rules.incompatible.iter().map(|rule| (rule, false)))
                .chain(rules.requires.iter().map(|rule| (rule, true)));
            rules.map(move |(rule, is_required)| Constraint {
                rule,
                is_required,
                plugin,
            })
        })
    }

    pub(crate) fn has_rule_on(&self, domain: &str) -> bool {
        (self.constraints()).any(|constraint| constraint.domains().any(|name| name == domain))
    }
}

impl Plan {
    /// `bystanders` are the project's other stores, which stay where they are.
    pub(crate) fn judge(&mut self, registry: &Registry, bystanders: &[StorePlan]) {
        let judge = Judge::new(registry, &self.stores, bystanders);
        let asked = judge.domains.keys().map(|domain| (*domain, 0)).collect();
        let broken = judge
            .broken(&asked)
            .map(|constraint| judge.explain(constraint, &asked));
        let broken: Vec<_> = broken.filter(|_| self.is_pending()).collect();
        let infeasible = (!broken.is_empty()).then(|| Infeasible {
            broken,
            alternatives: judge.alternatives(asked.clone()),
        });
        let unknown = judge.constraints.iter().filter(|constraint| {
            constraint.is_required
                && judge.applies(constraint.rule, &asked)
                && !judge.domains.contains_key(&*constraint.rule.domain)
        });
        let notes = unknown.map(|Constraint { rule, plugin, .. }| {
            format!(
                "The plugin `{plugin}` requires {} {}, which no store has a version of; check that yourself.",
                rule.domain, rule.versions
            )
        });
        (self.notes, self.infeasible) = (notes.filter(|_| self.is_pending()).collect(), infeasible);
    }
}

impl Constraint<'_> {
    fn domains(&self) -> impl Iterator<Item = &str> {
        (self.rule.when.keys().chain([&self.rule.domain])).map(String::as_str)
    }
}

/// In a rule, unlike a step, a range may be of generations.
fn is_within(versions: &VersionSet, version: &Version) -> bool {
    let semantic = |major| Version::Semantic(Box::new(semver::Version::new(major, 0, 0)));
    versions.contains(version)
        || version
            .generation()
            .is_some_and(|n| versions.contains(&semantic(n)))
}

impl<'a> Judge<'a> {
    fn new(registry: &'a Registry, stores: &'a [StorePlan], bystanders: &'a [StorePlan]) -> Self {
        let mut domains = BTreeMap::<_, Choices>::new();
        let stores = stores.iter().map(|store| (store, false));
        for (store, stays) in stores.chain(bystanders.iter().map(|store| (store, true))) {
            for (domain, target) in &store.targets {
                let present = store
                    .versions
                    .iter()
                    .filter(|group| group.domain == *domain);
                let present = present.map(|group| group.version.clone());
                let choices = domains.entry(domain.as_str()).or_default();
                choices.ends.resize_with(1, Default::default);
                match stays {
                    true => choices.ends[0].0.extend(present.clone()),
                    false => _ = choices.ends[0].0.insert(target.clone()),
                }
                choices.present.extend(present);
                choices.is_fixed |= stays;
                choices.direction = if stays {
                    choices.direction
                } else {
                    store.aim.direction
                };
            }
        }
        for (name, choices) in domains
            .iter_mut()
            .filter(|(name, _)| registry.has_rule_on(name))
        {
            choices.add_others(registry, name);
        }
        let constraints = registry.constraints().collect();
        Self {
            domains,
            constraints,
        }
    }

    fn versions(&self, domain: &str, pick: &Pick) -> impl Iterator<Item = &Version> {
        let choices = self.domains.get(domain).zip(pick.get(domain).copied());
        (choices.into_iter()).flat_map(|(choices, place)| &choices.ends[place].0)
    }

    fn applies(&self, rule: &Rule, pick: &Pick) -> bool {
        (rule.when.iter())
            .all(|(domain, range)| self.versions(domain, pick).any(|v| is_within(range, v)))
    }

    fn is_broken(
        &self,
        Constraint {
            rule, is_required, ..
        }: &Constraint,
        pick: &Pick,
    ) -> bool {
        let offends = |version| is_within(&rule.versions, version) != *is_required;
        self.applies(rule, pick) && self.versions(&rule.domain, pick).any(offends)
    }

    fn broken(&self, pick: &Pick) -> impl Iterator<Item = &Constraint<'a>> {
        (self.constraints.iter()).filter(move |constraint| self.is_broken(constraint, pick))
    }

    fn explain(
        &self,
        Constraint {
            rule,
            is_required,
            plugin,
        }: &Constraint,
        pick: &Pick,
    ) -> BrokenRule {
        let named = |domain: &String| format!("{domain} {}", list(self.versions(domain, pick)));
        let with = rule
            .when
            .keys()
            .map(named)
            .collect::<Vec<_>>()
            .join(" with ");
        let (with, other) = (
            if with.is_empty() {
                "this project"
            } else {
                &with
            },
            named(&rule.domain),
        );
        BrokenRule {
            problem: match is_required {
                true => format!(
                    "{with} requires {} {}, and not {other}",
                    rule.domain, rule.versions
                ),
                false => format!("{with} is incompatible with {other}"),
            },
            reason: rule.reason.clone(),
            source: rule.source.clone(),
            plugin: plugin.to_string(),
        }
    }

    /// Nearest first. Each set that breaks a rule leads on to those that move one more of that
    /// rule's domains, so every set that breaks none is met, or one that changes less.
    fn alternatives(&self, asked: Pick<'a>) -> Vec<Versions> {
        let mut queue = BinaryHeap::from([Reverse((0, asked))]);
        let (mut seen, mut found) = (BTreeSet::new(), Vec::<Pick>::new());
        while found.len() < MOST_ALTERNATIVES
            && let Some(Reverse((distance, pick))) = queue.pop()
        {
            let Some(constraint) = self.broken(&pick).next() else {
                if self.moves_anything(&pick)
                    && !found.iter().any(|near| self.goes_beyond(&pick, near))
                {
                    found.push(pick);
                }
                continue;
            };
            let unmoved = constraint
                .domains()
                .filter(|domain| pick.get(domain) == Some(&0));
            for (domain, choices) in unmoved.filter_map(|name| self.domains.get_key_value(name)) {
                for (place, (_, further)) in choices.ends.iter().enumerate().skip(1) {
                    let mut next = pick.clone();
                    next.insert(domain, place);
                    if seen.len() < MOST_SETS_TRIED && seen.insert(next.clone()) {
                        queue.push(Reverse((distance + further, next)));
                    }
                }
            }
        }
        let targets = |pick: &Pick| {
            let open = self.domains.iter().filter(|(_, choices)| !choices.is_fixed);
            let target =
                |name: &str| Some((name.to_owned(), self.versions(name, pick).last()?.clone()));
            open.filter_map(|(name, _)| target(name)).collect()
        };
        found.iter().map(targets).collect()
    }

    fn moves_anything(&self, pick: &Pick) -> bool {
        (self.domains.iter()).any(|(name, choices)| !self.versions(name, pick).eq(&choices.present))
    }

    /// Whether `pick` gives up all that `near` does, and more.
    fn goes_beyond(&self, pick: &Pick, near: &Pick) -> bool {
        self.domains.iter().all(|(name, choices)| {
            let [asked, near, pick] =
                [0, near[name], pick[name]].map(|place| &choices.ends[place].0);
            (asked <= near && near <= pick) || (asked >= near && near >= pick)
        })
    }
}

impl Choices {
    /// Adds every known version that all its records can reach.
    fn add_others(&mut self, registry: &Registry, name: &str) {
        let (Some(domain), false) = (registry.domains.get(name), self.is_fixed) else {
            return;
        };
        let asked = self.ends[0].0.clone();
        let mut known = domain.versions();
        known.retain(|version| *version <= domain.current);
        known.extend(self.present.iter().chain(&asked).cloned());
        let rank = |version: &Version| known.range(..version).count();
        let can_reach = |to: &&Version| {
            (self.present.iter()).all(|from| domain.chain(from, to, self.direction).is_ok())
        };
        for version in known.iter().filter(can_reach) {
            let distance = asked
                .iter()
                .map(|asked| rank(asked).abs_diff(rank(version)))
                .sum();
            if distance > 0 {
                self.ends
                    .push((BTreeSet::from([version.clone()]), distance));
            }
        }
    }
}
