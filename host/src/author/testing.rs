//! Runs a plugin's examples and golden files, on both sandbox paths, up and down again.

use std::path::Path;

use serde::Serialize;

use super::golden::{self, Golden};
use crate::batch::Record;
use crate::course::Reach;
use crate::engine::{Origin, Task};
use crate::error::Result;
use crate::history::Versions;
use crate::manifest::{Action, Example};
use crate::migrator::{Migrator, MigratorBuilder};
use crate::report::Failure;
use crate::resolve::{Direction, Hop, StepId};
use crate::sanity::{self, is_same_json};
use crate::store::RecordKind;
use crate::text::{after_mark, side_by_side};
use crate::version::Version;

/// The outcome of testing some plugins.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tested {
    /// Each test, in the order that it ran.
    pub tests: Vec<TestResult>,
    /// The steps that no example or golden file went through.
    pub untested: Vec<String>,
}

impl Tested {
    /// How many tests failed.
    pub fn failed(&self) -> usize {
        self.tests
            .iter()
            .filter(|test| test.problem.is_some())
            .count()
    }
}

/// One test.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct TestResult {
    /// What was tested.
    pub name: String,
    /// Why it failed. Absent if it passed.
    pub problem: Option<String>,
    /// The two records, if they differ.
    pub mismatch: Option<Mismatch>,
    /// Whether its golden file was written anew.
    pub blessed: bool,
    /// What the steps reported as lost.
    pub losses: Vec<String>,
    /// What the steps printed.
    pub printed: String,
}

/// Two records that should be the same, as text or as lines of hex.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// The right one.
    pub expected: String,
    /// The one that came out.
    pub found: String,
}

/// What became of one record.
struct Answer {
    /// The inner value is absent for a drop.
    result: Result<Option<Vec<u8>>, Failure>,
    losses: Vec<String>,
    printed: String,
}

/// A record, and the hops that it is to take.
struct Case<'a> {
    domain: &'a str,
    hops: Vec<Hop>,
    /// Whether it is a file, with `key` for its path.
    kind: RecordKind,
    key: &'a str,
    old: &'a [u8],
}

struct Suite {
    rewinding: Migrator,
    fresh: Migrator,
    tested: Tested,
    steps_run: Vec<StepId>,
}

impl MigratorBuilder {
    /// Tests the plugins on their examples, and on the golden files under `golden/` in `home`.
    /// Each record must come out the same on both sandbox paths and, where there are down steps
    /// and nothing is reported lost, come back as it was. `bless` writes the golden results.
    pub fn test(self, home: &Path, bless: bool) -> Result<Tested> {
        self.test_towards(&Versions::new(), home, bless)
    }

    /// Also checks that every known version of these domains reaches its target.
    pub(crate) fn test_towards(
        self,
        targets: &Versions,
        home: &Path,
        bless: bool,
    ) -> Result<Tested> {
        let mut suite = Suite {
            rewinding: self.clone().fresh_instances(false).build()?,
            fresh: self.fresh_instances(true).build()?,
            tested: Tested::default(),
            steps_run: Vec::new(),
        };
        let registry = std::sync::Arc::clone(&suite.rewinding.registry);
        let steps = (0..registry.plugins.len()).flat_map(|plugin| suite.rewinding.steps_of(plugin));
        let steps: Vec<_> = steps
            .filter(|&id| matches!(registry.step(id).action, Action::Function | Action::Edit(_)))
            .collect();
        steps.iter().try_for_each(|&step| suite.step(step))?;
        let (files, orphans) = golden::all(home)?;
        for file in files {
            suite.golden(&file, targets.get(&file.domain), bless)?;
        }
        for orphan in orphans {
            let problem = "no golden file has this result, so it tests nothing; \
                           put its record back, or delete it";
            suite.note(orphan.display().to_string(), Some(problem.to_owned()));
        }
        (targets.iter()).try_for_each(|(domain, target)| suite.reach(domain, target))?;
        let untested = steps
            .into_iter()
            .filter(|step| !suite.steps_run.contains(step));
        suite.tested.untested = untested.map(|step| registry.step(step).label()).collect();
        Ok(suite.tested)
    }
}

impl Suite {
    fn step(&mut self, id: StepId) -> Result<()> {
        let registry = std::sync::Arc::clone(&self.rewinding.registry);
        let step = registry.step(id);
        let case = |old| Case {
            domain: &step.domain,
            hops: Vec::from_iter(step.from_version.lowest().map(|from| Hop {
                from,
                to: step.to_version.clone(),
                steps: vec![id],
            })),
            kind: RecordKind::Value,
            key: "example",
            old,
        };
        for (number, example) in (1..).zip(&step.examples) {
            let name = format!("{}, example {number}", step.label());
            let Example { old, new, is_json } = example;
            self.run(name, &case(old), |test, found| {
                if !sanity::matches(example, found) {
                    test.differs(
                        "the result is not the example's",
                        new.as_deref(),
                        found,
                        *is_json,
                    );
                }
                Ok(())
            })?;
        }
        if let Some(zeros) = sanity::zero_record(&registry, step) {
            let name = format!("{}, {} zero bytes", step.label(), zeros.len());
            self.run(name, &case(&zeros), |_, _| Ok(()))?;
        }
        Ok(())
    }

    fn golden(&mut self, file: &Golden, target: Option<&Version>, bless: bool) -> Result<()> {
        let (name, old) = (file.file.display().to_string(), file.read()?);
        let chain = self
            .rewinding
            .registry
            .domain(&file.domain)
            .and_then(|domain| {
                domain
                    .check_kind(&file.version)
                    .map_err(crate::Error::usage)?;
                domain.chain(
                    &file.version,
                    target.unwrap_or(&domain.current),
                    Direction::Up,
                )
            });
        let hops = match chain {
            Ok(hops) => hops,
            Err(error) => {
                self.note(name, Some(error.message()));
                return Ok(());
            }
        };
        let case = Case {
            domain: &file.domain,
            hops,
            kind: RecordKind::File,
            key: &file.key,
            old: after_mark(&old).unwrap_or(&old),
        };
        self.run(name, &case, |test, found| {
            match file.expected()? {
                Some(expected) if expected.as_deref() == found => {}
                _ if bless => test.blessed = file.bless(found).map(|()| true)?,
                Some(expected) => test.differs("the result is not the one that was blessed; if it is right, run with `--bless`", expected.as_deref(), found, false),
                None => test.differs("no result has been blessed; if this one is right, run with `--bless`", Some(case.old), found, false),
            }
            Ok(())
        })
    }

    fn reach(&mut self, domain: &str, target: &Version) -> Result<()> {
        let known = std::sync::Arc::clone(self.rewinding.registry.domain(domain)?);
        for version in known.versions().range(..target) {
            let problem = known.chain(version, target, Direction::Up).err();
            self.note(
                format!("{domain} {version} reaches {target}"),
                problem.map(|error| error.message()),
            );
        }
        Ok(())
    }

    fn note(&mut self, name: String, problem: Option<String>) {
        (self.tested.tests).push(TestResult {
            name,
            problem,
            ..TestResult::default()
        });
    }

    /// `judge` gets the result, unless the record failed.
    fn run(
        &mut self,
        name: String,
        case: &Case,
        judge: impl FnOnce(&mut TestResult, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let Answer {
            result,
            losses,
            printed,
        } = answer(&self.rewinding, case)?;
        self.steps_run
            .extend(case.hops.iter().flat_map(|hop| &hop.steps));
        let mut test = TestResult {
            name,
            losses,
            printed,
            ..TestResult::default()
        };
        match (&result, answer(&self.fresh, case)?.result) {
            (Err(failure), _) => test.fails("", failure),
            (_, Err(failure)) => test.fails("only in a fresh instance, ", &failure),
            (Ok(new), Ok(fresh)) if *new != fresh => {
                let problem = "the two sandbox paths differ; please report this, and meanwhile use `--fresh-instances`";
                test.differs(problem, fresh.as_deref(), new.as_deref(), false);
            }
            (Ok(new), _) => judge(&mut test, new.as_deref())?,
        }
        let way_back = result
            .ok()
            .flatten()
            .filter(|_| test.problem.is_none() && test.losses.is_empty());
        let name = format!("{}, and down again", test.name);
        self.tested.tests.push(test);
        way_back.map_or(Ok(()), |new| self.down(name, case, &new))
    }

    fn down(&mut self, name: String, up: &Case, new: &[u8]) -> Result<()> {
        let domain = self.rewinding.registry.domain(up.domain)?;
        let ends = up
            .hops
            .first()
            .zip(up.hops.last())
            .filter(|(first, last)| first.from < last.to);
        let Some(Ok(hops)) =
            ends.map(|(first, last)| domain.chain(&last.to, &first.from, Direction::Down))
        else {
            return Ok(());
        };
        // An example is of one step, and the way down undoes all those of its hop.
        let whole = |hop: &Hop| {
            domain
                .chain(&hop.from, &hop.to, Direction::Up)
                .is_ok_and(|all| all.first() == Some(hop))
        };
        if up.kind == RecordKind::Value && !up.hops.iter().all(whole) {
            return Ok(());
        }
        self.steps_run
            .extend(hops.iter().flat_map(|hop| &hop.steps));
        let Answer {
            result,
            losses,
            printed,
        } = answer(
            &self.rewinding,
            &Case {
                hops,
                old: new,
                ..*up
            },
        )?;
        let mut test = TestResult {
            name,
            losses,
            printed,
            ..TestResult::default()
        };
        match result {
            Err(failure) => test.fails("", &failure),
            Ok(Some(back))
                if back == up.old || is_same_json(&back, up.old) || !test.losses.is_empty() => {}
            Ok(back) => test.differs(
                "it does not come back as it was, and no step reports a loss",
                Some(up.old),
                back.as_deref(),
                true,
            ),
        }
        self.tested.tests.push(test);
        Ok(())
    }
}

fn answer(migrator: &Migrator, case: &Case) -> Result<Answer> {
    let course = migrator.current_course(case.domain, Reach::Own)?;
    let origin = Origin::All(course.root().target.clone());
    // What acts on a whole store has no part in one record's way.
    let mut hops = case.hops.clone();
    let is_per_record =
        |step: &StepId| !matches!(migrator.registry.step(*step).action, Action::Whole(_));
    hops.iter_mut()
        .for_each(|hop| hop.steps.retain(is_per_record));
    let task = Task {
        hops: Some(&hops),
        ..Task::new(course, &origin, case.kind)
    };
    migrator.with_engine(|engine, batch, outcomes| {
        batch.clear();
        batch.push(Record {
            key: case.key,
            body: case.old,
            ..Record::default()
        });
        engine.run(task, batch, 0, outcomes)?;
        Ok(Answer {
            result: (outcomes.failures.pop().map(|(_, failure)| Err(failure)))
                .unwrap_or_else(|| Ok(outcomes.body(batch, 0).map(<[u8]>::to_vec))),
            losses: outcomes
                .losses
                .drain(..)
                .map(|(_, loss)| loss.message)
                .collect(),
            printed: outcomes
                .printed
                .drain(..)
                .map(|(_, printed)| printed.text)
                .collect(),
        })
    })
}

impl TestResult {
    fn fails(&mut self, lead: &str, failure: &Failure) {
        let step = failure.step.iter().map(|step| format!("step {step}: "));
        self.problem = Some(format!(
            "{lead}{}{}",
            step.collect::<String>(),
            failure.cause
        ));
    }

    /// JSON that is compared `by_value` is laid out alike, so that only real differences show.
    fn differs(
        &mut self,
        problem: &str,
        expected: Option<&[u8]>,
        found: Option<&[u8]>,
        by_value: bool,
    ) {
        let laid_out = |side: Option<&[u8]>| {
            let side = side.unwrap_or(b"(dropped)");
            let value = serde_json::from_slice::<serde_json::Value>(side)
                .ok()
                .filter(|_| by_value);
            value.map_or(side.to_vec(), |value| format!("{value:#}\n").into())
        };
        let [expected, found] = side_by_side(&laid_out(expected), &laid_out(found));
        (self.problem, self.mismatch) =
            (Some(problem.to_owned()), Some(Mismatch { expected, found }));
    }
}
