//! What the plan says of each step, and which steps a store cannot take.

use serde::Serialize;

use crate::declared::Whole;
use crate::engine::needs_stamp;
use crate::error::{Error, Result};
use crate::layout::{self, FieldChange, LayoutClass};
use crate::legs::operation;
use crate::manifest::{Action, Step, StepType};
use crate::migrator::Migrator;
use crate::resolve::{Hop, StepId};
use crate::run::Turn;
use crate::store::RecordKind;

/// What a manifest says of one step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepInfo {
    /// The domain and the versions, such as `player 1 -> 2`, and the type if it is declarative.
    pub step: String,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: StepType,
    /// The name of its plugin.
    pub plugin: String,
    /// Its place in that plugin's manifest, from 0.
    pub index: usize,
    /// What its author says that it does.
    pub summary: Option<String>,
    /// What its parameters say that it does.
    pub effect: Option<String>,
    /// What its author wants known.
    pub notes: Vec<String>,
    /// What may go wrong.
    pub risks: Vec<String>,
    /// Whether it may delete records.
    pub drops: bool,
    /// The files of a folder that it is limited to.
    pub file: Option<String>,
    /// How many of those there are before the run.
    pub files: Option<u64>,
    /// Its SQL.
    pub sql: Option<String>,
    /// The SQL that undoes it.
    pub undo_sql: Option<String>,
    /// Present if it needs the stitcher.
    pub stitcher: Option<Stitching>,
    /// How much the layout changes, if both versions have one.
    pub layout: Option<LayoutClass>,
    /// What happens to each of its fields.
    pub fields: Vec<FieldChange>,
}

/// How a step is done that cannot be said declaratively.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stitching {
    /// Why it needs the stitcher.
    pub why: &'static str,
    /// Whether its plugin's own function does it. If not, the project's command does.
    pub sandboxed: bool,
    /// The places that will be replaced, with any edits that were made there.
    pub seams: Vec<String>,
}

fn effect(step: &Step) -> Option<String> {
    Some(match &step.action {
        Action::Edit(edit) => edit.to_string(),
        Action::Whole(Whole::Sql(sql)) => format!("the SQL `{}`, once", sql.id.0),
        Action::Whole(Whole::Create(file)) => format!("create {}", file.path.0),
        Action::Whole(Whole::Move(paths)) => format!("move {} to {}", paths.from, paths.to),
        _ => step.seam.as_ref()?.to_string(),
    })
}

fn stitching(step: &Step) -> Option<Stitching> {
    step.needs_stitcher().then(|| Stitching {
        why: match step.kind {
            StepType::ApiBreakingChange => "code that uses the old API must be rewritten",
            StepType::SeamContractChange => "the contract of a seam has changed",
            _ => "its plugin says that no declarative edit can do it",
        },
        sandboxed: matches!(step.action, Action::Function),
        seams: step
            .seam
            .iter()
            .flat_map(|seam| seam.seams.clone())
            .collect(),
    })
}

impl Migrator {
    pub(crate) fn step_info(&self, id: StepId) -> StepInfo {
        let step = self.registry.step(id);
        let sql = step.sql();
        StepInfo {
            step: step.label(),
            kind: step.kind,
            plugin: self.registry.plugins[id.plugin].manifest.name.clone(),
            index: id.index,
            summary: step.summary.clone(),
            effect: effect(step),
            notes: step.notes.clone(),
            risks: step.risks.clone(),
            drops: step.drops,
            file: step.file().map(str::to_owned),
            files: None,
            sql: sql.map(|sql| sql.sql.0.clone()),
            undo_sql: sql.and_then(|sql| Some(sql.undo_sql.as_ref()?.0.clone())),
            stitcher: stitching(step),
            layout: (!step.changes.is_empty()).then(|| layout::class(&step.changes)),
            fields: step.changes.clone(),
        }
    }

    /// Refuses a step that the store could not carry out, or that nothing would judge.
    pub(crate) fn check_steps(&self, turn: &mut Turn, chain: &[Hop]) -> Result<()> {
        let store = turn.store();
        for (hop, &id) in chain
            .iter()
            .flat_map(|hop| hop.steps.iter().map(move |id| (hop, id)))
        {
            let step = self.registry.step(id);
            let cannot =
                |why| Error::refused(format!("it cannot take the step {}: {why}", step.label()));
            (store.versioning().into_iter()).try_for_each(|versioning| versioning.admit(step))?;
            if let Some(operation) = operation(&self.registry, id, hop, &[]) {
                if store.versioning().is_some() {
                    return Err(needs_stamp(step));
                }
                store.check_operation(&operation).map_err(cannot)?;
            }
            if step.needs_stitcher() && !store.has_checks() {
                return Err(cannot(
                    "it needs the stitcher, whose work must be checked; \
                     set the store's `verify`, or for a table `verify_sql`",
                ));
            }
        }
        Ok(())
    }

    /// The first step that nothing could undo. A folder's changesets are files like any other.
    pub(crate) fn irreversible(&self, kind: RecordKind, chain: &[Hop]) -> Option<String> {
        let steps = chain
            .iter()
            .flat_map(|hop| &hop.steps)
            .filter(|_| kind == RecordKind::Value);
        let mut steps = steps.map(|&step| self.registry.step(step));
        let is_final = |step: &&Step| step.sql().is_some_and(|sql| sql.undo_sql.is_none());
        steps.find(is_final).map(Step::label)
    }
}
