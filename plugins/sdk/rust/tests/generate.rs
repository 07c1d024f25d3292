//! Seeded JSON texts with awkward numbers, escapes and whitespace.

use fastrand::Rng;
use serde_json::Value;

const SCALARS: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "-0.0",
    "-17",
    "1.50",
    "1E3",
    "2.5e-3",
    "0.9856906946328695",
    "9007199254740993",
    "123456789012345678901234567890",
    r#""""#,
    r#""a string that is longer than a word""#,
    r#""é\u00e9 \ud83e\udd80🦀 \"q\" \\ \/ \b\f\n\r\t""#,
    r#""[{,: }]""#,
];

/// No two mean the same.
const NAMES: &[&str] = &[
    "a",
    r"\u0062",
    "",
    "a/b",
    "~",
    "0",
    "é",
    r#"\""#,
    "a long name",
];

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn text(random: &mut Rng) -> String {
    let mut text = String::new();
    value(random, 4, &mut text);
    text
}

fn gap(random: &mut Rng, out: &mut String) {
    out.push_str(pick(random, &["", "", "", " ", "\n  ", " \r\n\t"]));
}

fn value(random: &mut Rng, depth: u8, out: &mut String) {
    gap(random, out);
    if random.u8(..=depth) == 0 {
        out.push_str(pick(random, SCALARS));
    } else {
        let is_object = random.bool();
        let mut names = NAMES.to_vec();
        random.shuffle(&mut names);
        out.push(if is_object { '{' } else { '[' });
        for (index, name) in names.iter().take(random.usize(..5)).enumerate() {
            out.push_str(if index > 0 { "," } else { "" });
            if is_object {
                gap(random, out);
                out.push_str(&format!("\"{name}\""));
                gap(random, out);
                out.push(':');
            }
            value(random, depth - 1, out);
        }
        gap(random, out);
        out.push(if is_object { '}' } else { ']' });
    }
    gap(random, out);
}

/// The pointer of every value in `value`, the root first.
pub fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(k, v)| (k.clone(), v)).collect(),
        Value::Array(items) => (0..).map(|i: u32| i.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let mut all = vec![String::new()];
    for (key, child) in children {
        let key = key.replace('~', "~0").replace('/', "~1");
        all.extend(pointers(child).iter().map(|rest| format!("/{key}{rest}")));
    }
    all
}
