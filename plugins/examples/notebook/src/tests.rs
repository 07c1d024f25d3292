use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};
use upcaster_sdk::Document;
use upcaster_sdk::testing::{Migrated, Runner};

use crate::Plugin;

fn upgrade(old: &[u8]) -> Result<Migrated, String> {
    let format: usize = Document::parse(old).unwrap().get("nbformat").unwrap();
    Runner::new(Plugin).chain(&["v3::upgrade", "v4::upgrade"][format - 2..], old)
}

/// The real notebooks in one folder of the reference data, which is kept beside the repository.
fn reference(folder: &str) -> Option<Vec<PathBuf>> {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/data/nbformat");
    let Ok(entries) = fs::read_dir(data.join(folder)) else {
        assert!(env::var_os("CI").is_none(), "{} is absent", data.display());
        // Unlike `eprintln!`, this is not captured by the test harness.
        writeln!(io::stderr(), "skipped: {} is absent", data.display()).unwrap();
        return None;
    };
    Some(entries.map(|entry| entry.unwrap().path()).collect())
}

/// Drops what may differ between equal notebooks: cell ids, and whether text is cut into lines.
fn comparable(notebook: &[u8]) -> Value {
    fn concatenate(field: &mut Value) {
        if let Some(lines) = field.as_array() {
            *field = lines
                .iter()
                .map(|line| line.as_str().unwrap())
                .collect::<String>()
                .into();
        }
    }
    let mut notebook: Value = serde_json::from_slice(notebook).unwrap();
    for cell in notebook["cells"].as_array_mut().unwrap() {
        cell.as_object_mut().unwrap().remove("id");
        cell.get_mut("source").map(concatenate);
        let outputs = cell.get_mut("outputs").and_then(Value::as_array_mut);
        for output in outputs.into_iter().flatten() {
            if output["output_type"] == "stream" {
                concatenate(&mut output["text"]);
            }
            let data = output.get_mut("data").and_then(Value::as_object_mut);
            for (mime, value) in data.into_iter().flatten() {
                if mime != "application/json" && !mime.ends_with("+json") {
                    concatenate(value);
                }
            }
        }
    }
    notebook
}

/// Upgrades a notebook of one cell, and returns that cell and the losses.
fn upgrade_cell(format: u8, cell: Value) -> Result<(Value, Vec<String>), String> {
    let old = json!({"nbformat": format, "metadata": {}, "worksheets": [{"cells": [cell]}]});
    let new = upgrade(old.to_string().as_bytes())?;
    let cell = comparable(new.text().as_bytes())["cells"][0].take();
    Ok((cell, new.losses))
}

#[test]
fn examples_hold() -> Result<(), String> {
    Runner::new(Plugin).check_examples()
}

#[test]
fn real_notebooks_match_the_reference_library() {
    let Some(inputs) = reference("input") else {
        return;
    };
    assert_eq!(inputs.len(), 50);
    for input in inputs {
        let name = input.file_name().unwrap();
        let expected = fs::read(input.with_file_name("../expected").join(name)).unwrap();
        let new = upgrade(&fs::read(&input).unwrap()).unwrap();
        let matches = comparable(new.text().as_bytes()) == comparable(&expected);
        assert!(matches, "{name:?} differs");
    }
}

#[test]
fn broken_notebooks_are_refused() {
    let Some(rejected) = reference("rejected") else {
        return;
    };
    let mut errors: Vec<_> = rejected
        .iter()
        .map(|path| upgrade(&fs::read(path).unwrap()).unwrap_err())
        .collect();
    errors.sort();
    assert_eq!(
        errors,
        [
            r#"no member "cells" in the object at line 8, column 3"#,
            r#"no member "metadata" in the object at line 1, column 1"#,
            r#"no member "worksheets" in the object at line 1, column 1"#,
        ]
    );
}

#[test]
fn worksheets_merge_into_a_tidy_file_and_losses_are_reported() {
    let old = r#"{"metadata": {"name": "Sums", "signature": "x", "orig_nbformat": 2, "n": 1.50},
        "nbformat": 3, "orig_nbformat_minor": 0, "worksheets": [
        {"cells": [{"cell_type": "html", "trusted": true, "source": ["a", "b"]}], "metadata": {}},
        {"cells": [{"cell_type": "raw", "metadata": {"trusted": true}}], "metadata": {"k": 1}}]}"#;
    let new = upgrade(old.as_bytes()).unwrap();
    assert_eq!(
        new.text(),
        r#"{
 "metadata": {
  "n": 1.50
 },
 "nbformat": 4,
 "nbformat_minor": 5,
 "cells": [
  {
   "cell_type": "markdown",
   "id": "cell-0",
   "source": [
    "a\n",
    "b"
   ],
   "metadata": {}
  },
  {
   "cell_type": "raw",
   "id": "cell-1",
   "metadata": {}
  }
 ]
}"#
    );
    assert_eq!(
        new.losses,
        [
            r#"the notebook: dropped its "name""#,
            r#"worksheet 2: dropped its "metadata""#
        ]
    );
}

#[test]
fn absent_members_get_their_defaults() {
    let outputs = json!([
        {"output_type": "stream", "name": "log", "text": []},
        {"output_type": "pyout", "json": ["[1,", "2]"], "metadata": {"png": {"width": 1}}},
    ]);
    let old = json!({"cell_type": "code", "language": "ruby", "outputs": outputs});
    let (cell, losses) = upgrade_cell(3, old).unwrap();
    let outputs = json!([
        {"output_type": "stream", "name": "stdout", "text": ""},
        {"output_type": "execute_result", "execution_count": null,
         "data": {"application/json": [1, 2]}, "metadata": {"image/png": {"width": 1}}},
    ]);
    assert_eq!(
        cell,
        json!({"cell_type": "code", "source": "", "execution_count": null, "metadata": {},
               "outputs": outputs})
    );
    assert_eq!(
        losses,
        [
            r#"cell 1: dropped its "language""#,
            r#"cell 1: dropped its "name""#
        ]
    );
}

#[test]
fn each_format_joins_lines_by_its_own_rule() {
    let rendered = |format, lines: &[&str]| {
        let old = json!({"cell_type": "markdown", "rendered": lines});
        upgrade_cell(format, old).unwrap().0["rendered"].take()
    };
    assert_eq!(rendered(2, &["a\n", "b"]), "a\n\nb");
    assert_eq!(rendered(3, &["a\n", "b"]), "a\nb");
    assert_eq!(rendered(3, &["a\r", "b"]), "a\rb");
    assert_eq!(rendered(3, &["a", "b\n", "c"]), "a\nb\n\nc");
}

#[test]
fn a_heading_is_cut_at_every_kind_of_break() {
    let source = "a\r\nb\nc\rd\u{B}e\u{C}f\u{1C}g\u{1D}h\u{1E}i\u{85}j\u{2028}k\u{2029}\nl\n";
    let (cell, _) = upgrade_cell(3, json!({"cell_type": "heading", "source": source})).unwrap();
    assert_eq!(cell["source"], "# a b c d e f g h i j k  l");
}

#[test]
fn broken_code_cells_are_refused() {
    let error = upgrade_cell(3, json!({"cell_type": "code"})).unwrap_err();
    assert!(error.starts_with(r#"no member "outputs""#), "{error}");

    let outputs = json!([{"output_type": "display_data", "json": "{oops"}]);
    let error = upgrade_cell(3, json!({"cell_type": "code", "outputs": outputs})).unwrap_err();
    assert!(
        error.starts_with("cell 1: in its JSON output: invalid JSON"),
        "{error}"
    );
}
