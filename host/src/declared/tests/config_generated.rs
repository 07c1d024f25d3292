//! Generated settings, written in every format and style, against a model of each step.

use std::collections::BTreeMap;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Applied, Check, NEVER, Step, Subject, flag, rename, value};
use crate::edit::file::File;
use crate::edit::key::{self, Key};

/// Values by dotted key. No key is beneath another.
type Settings = BTreeMap<String, String>;

const EXTENSIONS: [&str; 5] = ["json", "yml", "toml", "properties", "xml"];
const VALUES: [&str; 4] = ["old", "new", "run --old x", "run --older --old=1"];

fn is_beneath(key: &str, prefix: &str) -> bool {
    format!("{key}.").starts_with(&format!("{prefix}."))
}

fn keys() -> impl Strategy<Value = String> {
    let name = prop::sample::select(&["a", "b", "ab"][..]);
    prop::collection::vec(name, 1..4).prop_map(|names| format!("r.{}", names.join(".")))
}

fn settings() -> impl Strategy<Value = Settings> {
    prop::collection::vec((keys(), prop::sample::select(&VALUES[..])), 1..9).prop_map(|pairs| {
        let mut settings = Settings::new();
        for (key, value) in pairs {
            if !settings
                .keys()
                .any(|k| is_beneath(k, &key) || is_beneath(&key, k))
            {
                settings.insert(key, value.to_owned());
            }
        }
        settings
    })
}

struct Writer {
    extension: &'static str,
    /// Without it the file is clean.
    style: Option<Rng>,
    unit: &'static str,
    comments: usize,
}

enum Written {
    Value(String),
    Map(Settings),
}

impl Writer {
    fn file(settings: &Settings, extension: &'static str, seed: Option<u64>) -> String {
        let mut writer = Self {
            extension,
            style: seed.map(Rng::with_seed),
            unit: "  ",
            comments: 0,
        };
        if writer.sometimes() {
            writer.unit = if extension == "yml" { "    " } else { "\t" };
        }
        let mut text = match extension {
            "json" => format!("{{\n{}}}\n", writer.block(settings, writer.unit)),
            "toml" => writer.table(settings, ""),
            _ => writer.block(settings, ""),
        };
        if writer.sometimes() {
            text.pop();
        }
        if writer.sometimes() {
            text = text.replace('\n', "\r\n");
        }
        text
    }

    fn sometimes(&mut self) -> bool {
        self.style.as_mut().is_some_and(|style| style.u8(..4) == 0)
    }

    fn comment(&mut self, before: &str, after: &str) -> String {
        if !self.sometimes() {
            return String::new();
        }
        self.comments += 1;
        match self.extension {
            "json" => format!("{before}// note{}{after}", self.comments),
            "xml" => format!("{before}<!-- note{} -->{after}", self.comments),
            _ => format!("{before}# note{}{after}", self.comments),
        }
    }

    /// The entries of one map, some of them spelled flat.
    fn entries(&mut self, settings: &Settings) -> Vec<(String, Written)> {
        let mut groups = BTreeMap::<_, Settings>::new();
        for (key, value) in settings {
            let (name, rest) = key.split_once('.').unwrap_or((key, ""));
            groups
                .entry(name)
                .or_default()
                .insert(rest.into(), value.clone());
        }
        let mut entries = Vec::new();
        for (name, group) in groups {
            let may_be_flat = self.extension != "xml" || name != "r";
            if let Some(value) = group.get("") {
                entries.push((name.to_owned(), Written::Value(value.clone())));
            } else if self.extension == "properties" || may_be_flat && self.sometimes() {
                let inner = self.entries(&group).into_iter();
                entries.extend(inner.map(|(rest, value)| (format!("{name}.{rest}"), value)));
            } else {
                entries.push((name.to_owned(), Written::Map(group)));
            }
        }
        entries
    }

    fn in_line(&mut self, name: &str, written: &Written) -> String {
        let value = match (written, self.extension) {
            (Written::Value(text), "xml") => text.clone(),
            (Written::Value(text), _) => format!("{text:?}"),
            (Written::Map(map), extension) => {
                let entries = self.entries(map);
                let all: Vec<_> = entries.iter().map(|(n, w)| self.in_line(n, w)).collect();
                match extension {
                    "xml" => all.concat(),
                    _ => format!("{{{}}}", all.join(", ")),
                }
            }
        };
        match self.extension {
            "json" => format!("{name:?}: {value}"),
            "toml" => format!("{name} = {value}"),
            "xml" => format!("<{name}>{value}</{name}>"),
            _ => format!("{name}: {value}"),
        }
    }

    fn block(&mut self, settings: &Settings, indent: &str) -> String {
        let (entries, deeper) = (self.entries(settings), format!("{indent}{}", self.unit));
        let mut text = String::new();
        for (at, (name, written)) in entries.iter().enumerate() {
            text += &(self.comment(indent, "\n") + indent);
            let unusual = self.sometimes();
            text += &match (written, self.extension) {
                (Written::Value(value), "properties") if unusual => {
                    format!("\t{name}\t: \\\n\t{}", value.replace(' ', " \\\n  "))
                }
                (Written::Value(value), "properties") => format!("{name}={value}"),
                (Written::Value(value), "yml") if unusual => {
                    let value = value.replace(' ', &format!("\n{deeper}"));
                    text += &format!("{name}: >-\n{deeper}{value}\n");
                    continue;
                }
                (Written::Value(value), "yml") => format!("{name}: {value}"),
                (Written::Map(map), "yml") if !unusual => {
                    text += &format!("{name}:{}\n", self.comment(" ", ""));
                    text += &self.block(map, &deeper);
                    continue;
                }
                (Written::Map(map), "json") if !unusual => {
                    format!("{name:?}: {{\n{}{indent}}}", self.block(map, &deeper))
                }
                (Written::Map(map), "xml") if !unusual => {
                    format!("<{name}>\n{}{indent}</{name}>", self.block(map, &deeper))
                }
                _ => self.in_line(name, written),
            };
            if self.extension == "json" && (at + 1 < entries.len() || self.sometimes()) {
                text.push(',');
            }
            if self.extension != "properties" {
                text += &self.comment("\t", "");
            }
            text += if self.sometimes() { "\n\n" } else { "\n" };
        }
        text
    }

    fn table(&mut self, settings: &Settings, path: &str) -> String {
        let (mut keys, mut tables) = (String::new(), String::new());
        for (name, written) in self.entries(settings) {
            let comment = self.comment("", "\n");
            match &written {
                Written::Map(map) if !self.sometimes() => {
                    let inside = self.table(map, &format!("{path}{name}."));
                    tables += &format!("\n{comment}[{path}{name}]\n{inside}");
                }
                _ => {
                    keys += &(comment + &self.in_line(&name, &written));
                    keys += &(self.comment("\t", "") + "\n");
                }
            }
        }
        keys + &tables
    }
}

fn read(extension: &str, text: &str) -> Settings {
    let file = File::parse(Some(&format!("a.{extension}")), text.as_bytes()).unwrap();
    let (any, mut settings) = (Key::try_from("r".to_owned()).unwrap(), Settings::new());
    let root = &file.documents[0].root.node;
    root.leaves(
        &any.route(file.format),
        &mut Vec::new(),
        &mut |path, leaf| {
            match leaf.value.text() {
                Some(text) => assert_eq!(settings.insert(key::join(path), text.into()), None),
                // A header with no keys under it.
                None => assert_eq!(extension, "toml"),
            }
        },
    );
    settings
}

/// `None` if the two keys disagree, or a second run would find the old one again.
fn renamed(old: &Settings, from: &str, to: &str) -> Option<Settings> {
    let (down, up) = (is_beneath(to, from), is_beneath(from, to));
    let moves = |key: &str| {
        if down {
            key == from
        } else {
            is_beneath(key, from)
        }
    };
    let (moving, mut staying): (Settings, Settings) =
        old.clone().into_iter().partition(|(key, _)| moves(key));
    let moved = |(key, value): (String, _)| (format!("{to}{}", &key[from.len()..]), value);
    let moved: Settings = moving.into_iter().map(moved).collect();
    let next = |key: &str| key[to.len()..].split('.').nth(1).map(str::to_owned);
    let mut rivals = staying.clone();
    rivals.retain(|k, _| is_beneath(k, to) && (!up || moved.keys().any(|m| next(m) == next(k))));
    let is_sound = moved.is_empty() || rivals.is_empty() || rivals == moved;
    staying.extend(moved);
    (is_sound && !staying.keys().any(|key| moves(key))).then_some(staying)
}

fn notes(text: &str) -> Vec<String> {
    let number = |rest: &str| rest.chars().take_while(char::is_ascii_digit).collect();
    let mut notes: Vec<String> = text.split("note").skip(1).map(number).collect();
    notes.sort();
    notes
}

fn agrees_with_model(step: &Step, old: &Settings, new: Option<&Settings>, seed: u64) {
    for (extension, seed) in EXTENSIONS
        .into_iter()
        .flat_map(|e| [(e, None), (e, Some(seed))])
    {
        let before = Writer::file(old, extension, seed);
        assert_eq!(&read(extension, &before), old, "{before}");
        let ((applied, after), new) = match (step.text(extension, NEVER, &before), new) {
            (Ok(result), Some(new)) => (result, new),
            (Err(_), None) => continue,
            // Only a flat spelling lets a key have both a value and keys beneath it.
            (Err(_), Some(new)) if extension != "properties" && has_key_beneath_value(new) => {
                continue;
            }
            (Err(error), _) if error.contains("cannot move between the braces") => continue,
            (result, _) => panic!("{result:?} from\n{before}"),
        };
        let both = format!("\n{before}\nbecame\n{after}");
        assert_eq!(&read(extension, &after), new, "{both}");
        assert_eq!(applied == Applied::Changed, old != new, "{both}");
        assert_eq!(notes(&before), notes(&after), "{both}");
        assert_eq!(before.ends_with('\n'), after.ends_with('\n'), "{both}");
        let crlf = |text: &str| text.matches("\r\n").count();
        let expected = if crlf(&before) > 0 {
            after.matches('\n').count()
        } else {
            0
        };
        assert_eq!(crlf(&after), expected, "{both}");
        step.leaves(extension, &after);
    }
}

fn has_key_beneath_value(settings: &Settings) -> bool {
    (settings.keys()).any(|key| {
        settings
            .keys()
            .any(|other| other != key && is_beneath(other, key))
    })
}

/// A key of the settings or, with `cut`, one above it.
fn pick(settings: &Settings, index: prop::sample::Index, cut: usize) -> String {
    let key = settings.keys().nth(index.index(settings.len())).unwrap();
    let names: Vec<_> = key.split('.').collect();
    names[..names.len().saturating_sub(cut).max(2)].join(".")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_rename_twice_is_the_models_once(
        old in settings(), index: prop::sample::Index, cut in 0..3usize, to in keys(), seed: u64,
    ) {
        let from = pick(&old, index, cut);
        if from != to {
            agrees_with_model(&rename(&from, &to), &old, renamed(&old, &from, &to).as_ref(), seed);
        }
    }

    #[test]
    fn a_change_of_value_or_flag_twice_is_the_models_once(
        old in settings(), index: prop::sample::Index, seed: u64,
    ) {
        let key = pick(&old, index, 0);
        let with = |value: &str| {
            let mut new = old.clone();
            new.insert(key.clone(), value.to_owned());
            new
        };
        let step = value(&format!(r#"{{"key": "{key}", "map": {{"old": "a: \\ \" #b&"}}}}"#));
        let mapped = if old[&key] == "old" { "a: \\ \" #b&" } else { &old[&key] };
        agrees_with_model(&step, &old, Some(&with(mapped)), seed);
        let step = value(&format!(r#"{{"key": "{key}", "value": "new"}}"#));
        agrees_with_model(&step, &old, Some(&with("new")), seed);
        let line = old[&key].replace("--old ", "-p --new ").replace("--old=", "-p --new=");
        agrees_with_model(&flag(&key, "--old", "-p --new"), &old, Some(&with(&line)), seed);
        let line = old[&key].replace(" --old ", " ").replace(" --old=1", "");
        agrees_with_model(&flag(&key, "--old", ""), &old, Some(&with(&line)), seed);
    }

    #[test]
    fn one_pass_over_json_agrees_with_the_tree(
        old in settings(), index: prop::sample::Index, cut in 0..3usize, checked in keys(),
        name in prop::sample::select(&["a", "b", "c", "c.d"][..]), seed: u64,
    ) {
        let from = pick(&old, index, cut);
        let to = format!("{}.{name}", from.rsplit_once('.').unwrap().0);
        prop_assume!(from != to);
        let Step::Rename(step) = rename(&from, &to) else { unreachable!() };
        let change = format!(r#"{{"key": "{from}", "map": {{"old": 1}}, "allowed": [1, "new"]}}"#);
        let Step::Value(change) = value(&change) else { unreachable!() };
        let mut writer = Writer { extension: "json", style: Some(Rng::with_seed(seed)), unit: "", comments: 0 };
        let text = writer.in_line("", &Written::Map(old));
        let body = text.strip_prefix(r#""": "#).unwrap().as_bytes();
        let subject = Subject { path: None, body };
        for check in [
            format!(r#"{{"exists": "{checked}"}}"#),
            format!(r#"{{"absent": "{checked}"}}"#),
            format!(r#"{{"equals": ["{from}", "old"]}}"#),
        ] {
            let check: Check = serde_json::from_str(&check).unwrap();
            let (mut quick, mut full) = (Vec::new(), Vec::new());
            if let Some(applied) = step.in_one_pass(subject, &check, &mut quick) {
                prop_assert_eq!(step.in_tree(subject, &check, &mut full), Ok(applied));
            }
            if let Some(applied) = change.in_one_pass(subject, &check, &mut quick) {
                prop_assert_eq!(change.in_tree(subject, &check, &mut full), Ok(applied));
            }
            prop_assert_eq!(quick, full);
        }
    }
}
