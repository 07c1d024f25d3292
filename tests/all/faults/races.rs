//! Eight processes that start together.

use super::checks::{Checked, STATUS, check_version, ending, require};
use super::effort::{quick_or_long, random_for, sample};
use super::image::Image;
use super::scenario::{Operation, Scenario};
use super::store::Side;
use super::tally::Tally;
use super::{layouts, tracer};
use crate::support::Ran;

const MIGRATE: &str = "migrate --yes";
const ROLLBACK: &str = "rollback --yes";
const HISTORY: &str = "history --json";

#[test]
fn of_eight_migrations_one_does_the_work() {
    race_each_layout(Operation::Migrate, [MIGRATE; 8]);
}

#[test]
fn of_four_rollbacks_among_readers_one_does_the_work() {
    let readers = [STATUS, STATUS, STATUS, HISTORY];
    let commands = std::array::from_fn(|place| *readers.get(place).unwrap_or(&ROLLBACK));
    race_each_layout(Operation::Rollback, commands);
}

#[test]
fn eight_processes_find_one_interrupted_commit() {
    if !tracer::is_available() {
        return;
    }
    let mut tally = Tally::default();
    for layout in ["table", "WAL table", "redb tables", "lines", "folder"] {
        let mut scenario = Scenario::new(layouts::named(layout), Operation::Migrate);
        let recording = scenario.record().recording;
        let crashes = (recording.start..recording.end()).map(|at| recording.after_kill(at));
        let crashes = crashes.filter(Image::is_mid_commit);
        for crashed in sample(&mut random_for(layout), crashes, quick_or_long(1, 10)) {
            let commands = std::array::from_fn(|place| [STATUS, MIGRATE][place % 2]);
            tally.note(scenario.name(), race(&mut scenario, &crashed, &commands));
        }
    }
    tally.assert_nothing_broke();
}

fn race_each_layout(operation: Operation, mut commands: [&str; 8]) {
    let mut tally = Tally::default();
    for layout in layouts::all() {
        let mut scenario = Scenario::new(layout, operation);
        let (start, mut random) = (scenario.start.clone(), random_for(&scenario.name()));
        for _ in 0..quick_or_long(1, 5) {
            random.shuffle(&mut commands);
            tally.note(scenario.name(), race(&mut scenario, &start, &commands));
        }
    }
    tally.assert_nothing_broke();
}

fn race(scenario: &mut Scenario, from: &Image, commands: &[&str; 8]) -> Checked {
    from.lay(&scenario.root);
    let children = commands.map(|command| scenario.site.command(command).spawn().unwrap());
    let endings = children.map(|child| Ran::from(child.wait_with_output().unwrap()));

    let mut rollbacks = 0;
    for (command, ran) in commands.iter().zip(&endings) {
        match (*command, ran.status) {
            (ROLLBACK, Some(0)) => rollbacks += 1,
            (ROLLBACK, Some(3)) | (MIGRATE | HISTORY, Some(0)) => {}
            (STATUS, Some(0)) => {
                for store in &scenario.layout.stores {
                    let shows = |side| check_version(&ran.json(), store, side);
                    shows(Side::Old).or(shows(Side::New))?;
                }
            }
            _ => return Err(format!("`{command}` ended with {}", ending(ran))),
        }
    }
    let wanted = usize::from(scenario.operation == Operation::Rollback);
    require!(rollbacks == wanted, "{rollbacks} rollbacks succeeded");
    let sides = scenario.check_image(&Image::of(&scenario.root))?;
    let goal = scenario.all_at(scenario.operation.goal());
    require!(sides == goal, "the stores are {sides:?}");
    Ok(())
}
