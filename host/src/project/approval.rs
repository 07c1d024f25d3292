//! A plan in a file, so that a later run does just what was approved.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Project, Request};
use crate::error::{Cannot, Error, Result};
use crate::history::{FORMAT, Versions, check_format, encode};
use crate::plan::{Plan, StorePlan};
use crate::text::{list, without_mark};
use crate::version::Version;

/// The plan's own members are for people and scripts. Only `approval` is read back.
#[derive(Serialize)]
struct Written<'a> {
    format: u32,
    #[serde(flatten)]
    plan: &'a Plan,
    approval: Approval,
}

/// All that decides what a run does.
#[derive(Serialize, Deserialize)]
struct Approval {
    request: Request,
    /// The hashes of the plugins of each name.
    plugins: BTreeMap<String, BTreeSet<String>>,
    /// A hash, since they may be secret.
    parameters: String,
    stores: BTreeMap<String, ApprovedStore>,
}

#[derive(Serialize, Deserialize)]
struct ApprovedStore {
    /// A hash of its table in the project file.
    settings: String,
    /// The versions that a run starts from, by domain.
    versions: BTreeSet<(String, Version)>,
    targets: Versions,
}

impl Project {
    /// Writes a plan that was made for `request` to a file, for [`Project::approved_plan`].
    ///
    /// ```
    /// # use {std::fs, upcaster::*};
    /// # let (_folder, migrator) = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/doctests/scene.rs"));
    /// let project = Project::open("upcaster.toml")?;
    /// let (request, file) = (Request::default(), "plan.json".as_ref());
    /// project.save_plan(&request, &project.plan(&request)?, file)?;
    /// // Once someone has read it:
    /// project.apply(&project.approved_plan(file)?, Mode::Commit)?;
    /// assert_eq!(fs::read_to_string("players.jsonl")?, r#"{"health":75}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save_plan(&self, request: &Request, plan: &Plan, file: &Path) -> Result<()> {
        plan.check_refusals()?;
        // Only another plan is replaced, so that a slip of the keyboard costs nobody their data.
        if file.metadata().is_ok_and(|file| file.len() > 0) && read(file).is_err() {
            let file = file.display();
            return Err(Error::usage(format!(
                "{file} exists and is no plan; name another file for `--out`"
            )));
        }
        let approval = self.approval(request, plan)?;
        let written = Written {
            format: FORMAT,
            plan,
            approval,
        };
        let text = serde_json::to_string_pretty(&written).unwrap_or_default() + "\n";
        std::fs::write(file, text).cannot(format_args!("write {}", file.display()))
    }

    /// Makes the plan in a file again, for [`Project::apply`]. Refuses if the plugins, the
    /// parameters, the stores' settings or their versions have changed since it was saved.
    pub fn approved_plan(&self, file: &Path) -> Result<Plan> {
        let then = read(file)?;
        let stale = |what: String| {
            Error::refused(format!(
                "since {} was made, {what}; make a new plan, and have that approved",
                file.display()
            ))
        };
        if let Some(change) = then.other_means(&self.approval(&then.request, &Plan::default())?) {
            return Err(stale(change));
        }
        let mut plan = self.status(&then.request)?;
        // Its own message would be about a `--from` that was not given this time.
        let refused = plan
            .stores
            .iter()
            .find(|store| store.refusal.is_some() && !then.request.from.is_empty());
        if let Some(store) = refused {
            return Err(stale(format!(
                "the store `{}` has changed, and is now refused",
                store.store
            )));
        }
        plan.check_refusals()?;
        if let Some(change) = then.other_stores(&self.approval(&then.request, &plan)?, self) {
            return Err(stale(change));
        }
        (plan.stores.iter_mut()).for_each(|store| store.is_approved = true);
        Ok(plan)
    }

    fn approval(&self, request: &Request, plan: &Plan) -> Result<Approval> {
        let migrator = self.migrator()?;
        let mut plugins = BTreeMap::<_, BTreeSet<_>>::new();
        for plugin in &migrator.registry.plugins {
            let hashes = plugins.entry(plugin.manifest.name.clone()).or_default();
            hashes.insert(plugin.source.hash()?.to_string());
        }
        let approved = |store: &StorePlan| {
            // Records that carry their version may come and go at the target.
            let counts =
                |group: &&crate::VersionPlan| !group.chain.is_empty() || store.stamp.is_some();
            let versions = store.versions.iter().filter(counts);
            let settings = encode(&self.config.written_stores.get(&store.store));
            let approved = ApprovedStore {
                settings: blake3::hash(settings.as_bytes()).to_string(),
                versions: versions
                    .map(|group| (group.domain.clone(), group.version.clone()))
                    .collect(),
                targets: store.targets.clone(),
            };
            (store.store.clone(), approved)
        };
        Ok(Approval {
            request: request.clone(),
            plugins,
            parameters: migrator.parameters_hash(),
            stores: plan.stores.iter().map(approved).collect(),
        })
    }
}

impl Approval {
    fn other_means(&self, now: &Self) -> Option<String> {
        let mut names = self.plugins.keys().chain(now.plugins.keys());
        match names.find(|name| self.plugins.get(*name) != now.plugins.get(*name)) {
            Some(name) => Some(format!(
                "the plugin `{name}` has {}",
                fate(&self.plugins, &now.plugins, name)
            )),
            None => (self.parameters != now.parameters)
                .then(|| "the parameters have changed (any `--param` must be given again)".into()),
        }
    }

    fn other_stores(&self, now: &Self, project: &Project) -> Option<String> {
        let mut names = self.stores.keys().chain(now.stores.keys());
        names.find_map(|name| {
            let (Some(before), Some(after)) = (self.stores.get(name), now.stores.get(name)) else {
                return Some(format!(
                    "the store `{name}` has {}",
                    fate(&self.stores, &now.stores, name)
                ));
            };
            // Such a run may have been stopped part of the way.
            let resumes = project.commits_each(name) && after.versions.is_subset(&before.versions);
            if before.settings != after.settings {
                Some(format!("the settings of the store `{name}` have changed"))
            } else if before.targets != after.targets
                || (before.versions != after.versions && !resumes)
            {
                let shown = |store: &ApprovedStore| match store.versions.is_empty() {
                    true => "nothing to migrate".to_owned(),
                    false => list(
                        store
                            .versions
                            .iter()
                            .map(|(domain, version)| format!("{domain} {version}")),
                    ),
                };
                Some(format!(
                    "the versions in the store `{name}` have changed, from {} to {}",
                    shown(before),
                    shown(after)
                ))
            } else {
                None
            }
        })
    }
}

fn fate<T>(then: &BTreeMap<String, T>, now: &BTreeMap<String, T>, name: &str) -> &'static str {
    match (then.contains_key(name), now.contains_key(name)) {
        (false, _) => "been added",
        (_, false) => "gone",
        _ => "changed",
    }
}

fn read(file: &Path) -> Result<Approval> {
    #[derive(Deserialize)]
    struct Read {
        format: u32,
        approval: serde_json::Value,
    }
    let wrong = |cause: &dyn std::fmt::Display| {
        Error::usage(format!(
            "cannot read the plan {}: {cause}; name a file that `upcaster plan --out` wrote",
            file.display()
        ))
    };
    let text = std::fs::read(file).map_err(|cause| wrong(&cause))?;
    let Read { format, approval } =
        serde_json::from_slice(without_mark(&text)).map_err(|cause| wrong(&cause))?;
    check_format(format, "the plan")?;
    serde_json::from_value(approval).map_err(|cause| wrong(&cause))
}
