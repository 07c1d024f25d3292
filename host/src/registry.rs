//! All the plugins of a migrator, and the domains that they describe together.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::derive::{self, Shapes};
use crate::error::{Error, ErrorKind, Result};
use crate::locate::Nesting;
use crate::manifest::{Step, StepType};
use crate::plugin::{Compiler, Plugin, Source};
use crate::resolve::{Direction, Domain, Edge, StepId};
use crate::sandbox::Runner;
use crate::text::suggest;
use crate::version::{Version, VersionSet};

pub struct Registry {
    pub plugins: Vec<Plugin>,
    pub compiler: Compiler,
    pub domains: BTreeMap<String, Arc<Domain>>,
}

/// A domain while its plugins are being read.
#[derive(Default)]
struct Draft<'a> {
    /// Every version that a plugin names as an end of the line, with that plugin.
    declared: Vec<(Version, &'a Plugin)>,
    highest: Vec<(Version, &'a Plugin)>,
    edges: Vec<Edge>,
    compatible: Vec<VersionSet>,
    nested: Vec<Nesting>,
}

impl Registry {
    pub fn new(sources: Vec<Source>, compiler: Compiler) -> Result<Self> {
        let plugins = sources.into_iter().map(|s| Plugin::load(s, &compiler));
        let mut plugins = plugins.collect::<Result<Vec<_>>>()?;
        // Steps of one hop run in this order, which must not depend on the names of files.
        plugins.sort_by(|a, b| {
            (a.manifest.name.cmp(&b.manifest.name))
                .then_with(|| a.manifest_text.cmp(&b.manifest_text))
        });
        refuse_duplicates(&plugins)?;
        let mut shapes = derive::complete(&mut plugins)?;
        let domains = drafts(&plugins).into_iter().filter_map(|(name, draft)| {
            let domain = draft
                .finish(name, shapes.remove(name).unwrap_or_default())
                .transpose()?;
            Some(domain.map(|domain| (name.to_owned(), Arc::new(domain))))
        });
        Ok(Self {
            domains: domains.collect::<Result<_>>()?,
            plugins,
            compiler,
        })
    }

    pub fn domain(&self, name: &str) -> Result<&Arc<Domain>> {
        self.domains.get(name).ok_or_else(|| self.unknown(name))
    }

    pub fn unknown(&self, domain: &str) -> Error {
        let remedy = match self.domains.len() {
            0 => "no plugin was found, so check `plugins`".to_owned(),
            _ => suggest(domain, self.domains.keys()),
        };
        Error::refused(format!("no plugin has the domain `{domain}`; {remedy}"))
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.plugins[id.plugin].manifest.steps()[id.index]
    }

    /// The highest generation that any plugin knows.
    pub fn highest_generation(&self) -> Option<u64> {
        (self
            .domains
            .values()
            .filter_map(|domain| domain.current.generation()))
        .max()
    }

    /// Compiles the plugin if need be.
    pub fn runner(&self, plugin: usize) -> Result<Runner> {
        let program = self.plugins[plugin].program(&self.compiler)?;
        Ok(Runner::new(Arc::clone(program)))
    }
}

fn refuse_duplicates(plugins: &[Plugin]) -> Result<()> {
    let mut owners = HashMap::new();
    for (place, plugin) in plugins.iter().enumerate() {
        for step in plugin.manifest.steps() {
            let hop = (&step.domain, &step.from_version, &step.to_version);
            let (owner, files) = match owners.entry(hop) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert((place, Vec::new())),
            };
            if *owner != place {
                return Err(ErrorKind::Duplicate {
                    step: step.hop_label(),
                    plugins: [&plugins[*owner], plugin].map(|p| p.source.name.clone()),
                }
                .into());
            }
            if step.kind != StepType::Function {
                continue;
            }
            if files.contains(&step.file()) {
                let step = step.label();
                return Err((plugin.source).error(format!(
                    "its manifest has the step {step} twice; merge the two functions"
                )));
            }
            files.push(step.file());
        }
    }
    Ok(())
}

fn drafts(plugins: &[Plugin]) -> BTreeMap<&str, Draft<'_>> {
    let mut drafts = BTreeMap::<&str, Draft>::new();
    for (place, plugin) in plugins.iter().enumerate() {
        for (name, settings) in &plugin.manifest.domains {
            let draft = drafts.entry(name).or_default();
            (draft.declared).extend(settings.current.clone().map(|current| (current, plugin)));
            draft.compatible.extend_from_slice(&settings.compatible);
            draft.nested.extend_from_slice(&settings.nested);
        }
        for (index, step) in plugin.manifest.steps().iter().enumerate() {
            let draft = drafts.entry(&step.domain).or_default();
            draft.highest.push((step.to_version.clone(), plugin));
            draft.edges.push(Edge {
                from: step.from_version.clone(),
                to: step.to_version.clone(),
                direction: if step.goes_up() {
                    Direction::Up
                } else {
                    Direction::Down
                },
                step: StepId {
                    plugin: place,
                    index,
                },
            });
        }
    }
    drafts
}

impl Draft<'_> {
    /// A domain of which no version is named is as good as unknown.
    fn finish(self, name: &str, shapes: Shapes) -> Result<Option<Domain>> {
        let highest = |versions: &[(Version, &Plugin)]| {
            versions.iter().map(|(version, _)| version).max().cloned()
        };
        let described = highest(&self.highest).max(shapes.sizes.keys().max().cloned());
        let Some(current) = highest(&self.declared).or(described) else {
            return Ok(None);
        };
        let mut named = self.declared.iter().chain(&self.highest);
        if let Some((version, plugin)) =
            named.find(|(version, _)| version.is_generation() != current.is_generation())
        {
            return Err(plugin.source.error(format!(
                "it gives `{name}` {}, and elsewhere that domain has {}; use one kind",
                version.kind(),
                current.kind()
            )));
        }
        if current.is_generation() && !self.compatible.is_empty() {
            return Err(Error::refused(format!(
                "a plugin lists `compatible` versions of `{name}`, which uses generations; \
                 only semantic versions can have those"
            )));
        }
        Ok(Some(Domain {
            name: name.to_owned(),
            current,
            edges: self.edges,
            compatible: self.compatible,
            nested: self.nested,
            shapes,
        }))
    }
}
