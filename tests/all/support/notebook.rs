//! When two notebooks are the same. The benchmark compiles this file too.

use serde_json::Value;

/// The reference data's rule: no ids, and text that was cut into lines is one string.
pub fn comparable(notebook: &[u8]) -> Value {
    fn join(text: &mut Value) {
        let lines = text
            .as_array()
            .and_then(|lines| lines.iter().map(Value::as_str).collect());
        let joined: Option<String> = lines;
        *text = joined.map_or_else(|| text.take(), Value::from);
    }
    let mut notebook: Value = serde_json::from_slice(notebook).unwrap();
    for cell in notebook["cells"].as_array_mut().unwrap() {
        cell.as_object_mut().unwrap().remove("id");
        cell.get_mut("source").into_iter().for_each(join);
        let outputs = cell.get_mut("outputs").and_then(Value::as_array_mut);
        for output in outputs.into_iter().flatten() {
            if output["output_type"] == "stream" {
                output.get_mut("text").into_iter().for_each(join);
            }
            let data = output.get_mut("data").and_then(Value::as_object_mut);
            for (kind, content) in data.into_iter().flatten() {
                if kind != "application/json" && !kind.ends_with("+json") {
                    join(content);
                }
            }
        }
    }
    notebook
}
