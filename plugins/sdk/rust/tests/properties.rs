//! The editor against serde_json, on generated, damaged and published texts.

use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use upcaster_sdk::json::{self, Document, Kind, Pointer};

use crate::generate::{self, pick};

fn oracle(text: &[u8]) -> Value {
    serde_json::from_slice(text)
        .unwrap_or_else(|error| panic!("{error} in {}", String::from_utf8_lossy(text)))
}

fn pointer(text: &str) -> Pointer {
    Pointer::parse(text).unwrap()
}

fn open_everything(value: &mut json::Value) {
    match value.kind() {
        Kind::Object => value
            .members_mut()
            .unwrap()
            .for_each(|(_, v)| open_everything(v)),
        Kind::Array => value.items_mut().unwrap().for_each(open_everything),
        _ => {}
    }
}

/// Reads every value, and replaces each in turn, changing no other byte.
fn check_every_value(text: &[u8]) {
    let expected = oracle(text);
    let mut opened = Document::parse(text).unwrap();
    assert_eq!(opened.read::<Value>().unwrap(), expected);
    open_everything(&mut opened);
    assert_eq!(opened.changes().unwrap(), None);

    for path in generate::pointers(&expected) {
        let span = match json::find(text, &pointer(&path)) {
            Err(error) if error.to_string().contains("ambiguous") => {
                assert!(opened.at(pointer(&path)).is_err());
                continue;
            }
            found => found.unwrap().unwrap(),
        };
        assert_eq!(Some(&oracle(&text[span.clone()])), expected.pointer(&path));
        let spliced = [&text[..span.start], b"42", &text[span.end..]].concat();
        let mut raw = Vec::new();
        json::set_raw(text, &pointer(&path), b"42", &mut raw).unwrap();
        assert_eq!(raw, spliced);
        let mut document = opened.clone();
        document.set(pointer(&path), 42).unwrap();
        assert_eq!(document.to_vec().unwrap(), spliced);
    }

    let mut line = Vec::new();
    json::one_line(text, &mut line).unwrap();
    assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
    assert_eq!(oracle(&line), expected);
    opened.reindent("\t").unwrap();
    assert_eq!(oracle(&opened.to_vec().unwrap()), expected);
}

#[test]
fn generated_texts_pass_through() {
    let mut random = Rng::with_seed(1);
    for _ in 0..400 {
        check_every_value(generate::text(&mut random).as_bytes());
    }
}

#[test]
fn texts_that_every_parser_must_accept_pass_through() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/data/json-accept");
    let Ok(entries) = fs::read_dir(&data) else {
        assert!(env::var_os("CI").is_none(), "{} is absent", data.display());
        // Unlike `eprintln!`, this is not captured by the test harness.
        writeln!(io::stderr(), "skipped: {} is absent", data.display()).unwrap();
        return;
    };
    let mut count = 0;
    for path in entries.map(|entry| entry.unwrap().path()) {
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        count += 1;
        let text = fs::read(path).unwrap();
        check_every_value(&text);
        let record = |version: &[u8]| [b"{\"x\":", &text[..], b",\"v\":", version, b"}"].concat();
        let old = record(b"1");
        let mut document = Document::parse(&old).unwrap();
        document.set("v", 2).unwrap();
        assert_eq!(document.to_vec().unwrap(), record(b"2"));
    }
    assert_eq!(count, 95);
}

#[test]
fn damaged_texts_are_accepted_exactly_when_valid() {
    let mut random = Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text = generate::text(&mut random).into_bytes();
        for _ in 0..random.u8(1..4) {
            let at = random.usize(..=text.len());
            let byte = match random.bool() {
                true => pick(&mut random, b"{}[]\",:\\u0-+.eE \n\x0C\0"),
                false => random.u8(..),
            };
            match random.u8(..8) {
                0 => text.truncate(at),
                1..3 if at < text.len() => drop(text.remove(at)),
                3..6 if at < text.len() => text[at] = byte,
                _ => text.insert(at, byte),
            }
        }
        // serde_json checks neither UTF-8 nor surrogates in what it ignores.
        let valid = str::from_utf8(&text)
            .is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        let found = json::find(&text, &pointer("/a/0"));
        let verdicts = [
            Document::parse(&text).is_ok(),
            json::one_line(&text, &mut Vec::new()).is_ok(),
            found
                .err()
                .is_none_or(|e| valid && e.to_string().contains("ambiguous")),
        ];
        assert_eq!(verdicts, [valid; 3], "{}", String::from_utf8_lossy(&text));
        let readable = serde_json::from_slice::<Value>(&text).is_ok();
        assert_eq!(crate::typed::can_read(&text), readable);
        accepted += usize::from(valid);
    }
    assert!((1000..19_000).contains(&accepted), "{accepted}");
}

/// Makes one random edit to both.
fn edit(random: &mut Rng, document: &mut Document, model: &mut Value) {
    let paths = generate::pointers(model);
    let path = &paths[random.usize(..paths.len())];
    let new = oracle(generate::text(random).as_bytes());
    let value = document.at_mut(pointer(path)).unwrap();
    let name = pick(random, &["a", "b", "new", "\"\n"]);
    match (model.pointer_mut(path).unwrap(), random.u8(..4)) {
        (Value::Array(items), 0) if !items.is_empty() => {
            let (from, to) = (random.usize(..items.len()), random.usize(..items.len()));
            assert!(value.move_to(from, to).unwrap());
            let item = items.remove(from);
            items.insert(to, item);
        }
        (Value::Array(items), 1) if !items.is_empty() => {
            let index = random.usize(..items.len());
            let removed = value.remove(index).unwrap().unwrap();
            assert_eq!(removed.read::<Value>().unwrap(), items.remove(index));
        }
        (Value::Array(items), _) => {
            let index = random.usize(..=items.len());
            value.insert(index, &new).unwrap();
            items.insert(index, new);
        }
        (Value::Object(members), 0) => {
            let removed = value.remove(name).unwrap();
            assert_eq!(removed.is_some(), members.remove(name).is_some());
        }
        (Value::Object(members), 1) if members.contains_key("a") && name != "a" => {
            assert_eq!(value.rename("a", name).is_err(), members.contains_key(name));
            if !members.contains_key(name) {
                let moved = members.remove("a").unwrap();
                members.insert(name.to_owned(), moved);
            }
        }
        (Value::Object(members), _) => {
            value.set(name, &new).unwrap();
            members.insert(name.to_owned(), new);
        }
        (scalar, _) => {
            value.replace(&new).unwrap();
            *scalar = new;
        }
    }
}

#[test]
fn sequences_of_edits_match_a_model() {
    let mut random = Rng::with_seed(3);
    for _ in 0..200 {
        let text = generate::text(&mut random);
        let mut document = Document::parse(text.as_bytes()).unwrap();
        let mut model = oracle(text.as_bytes());
        for _ in 0..10 {
            edit(&mut random, &mut document, &mut model);
            assert_eq!(oracle(&document.to_vec().unwrap()), model);
        }
    }
}

/// Large enough for the array's gap to move and the object to be indexed.
#[test]
fn large_containers_keep_their_order_under_random_edits() {
    let mut random = Rng::with_seed(4);
    let mut model: Vec<u32> = (0..200).collect();
    let members = |model: &[u32]| {
        model
            .iter()
            .map(|n| format!("\"{n}\":0"))
            .collect::<Vec<_>>()
    };
    let text = |model: &[u32]| format!("[{},{{{}}}]", json!(model), members(model).join(","));
    let old = text(&model);
    let mut document = Document::parse(old.as_bytes()).unwrap();
    for new in 200..3000 {
        let index = random.usize(..model.len());
        let (member, name) = ((1, model[index].to_string()), new.to_string());
        match random.u8(..5) {
            0 => {
                document.insert((0, index), new).unwrap();
                document.insert_before(&member, &name, 0).unwrap();
                model.insert(index, new);
            }
            1 => {
                document.insert((0, index + 1), new).unwrap();
                document.insert_after(&member, &name, 0).unwrap();
                model.insert(index + 1, new);
            }
            2 => {
                document.set((0, index), new).unwrap();
                document.rename(&member, &name).unwrap();
                assert!(!document.has(&member).unwrap());
                model[index] = new;
            }
            _ => {
                document.remove((0, index)).unwrap().unwrap();
                document.remove(&member).unwrap().unwrap();
                assert!(!document.has(&member).unwrap());
                model.remove(index);
            }
        }
    }
    assert_eq!(document.to_vec().unwrap(), text(&model).as_bytes());
}

#[test]
fn floats_are_read_and_written_exactly() {
    let mut random = Rng::with_seed(5);
    let mut document = Document::parse(b"{}").unwrap();
    for _ in 0..5000 {
        let float = f64::from_bits(random.u64(..));
        assert_eq!(document.set("x", float).is_ok(), float.is_finite());
        if float.is_finite() {
            assert_eq!(document.get::<f64>("x").unwrap().to_bits(), float.to_bits());
        }
    }
}
