//! Turns what a compiler made into a component.

use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use super::tools::WIT;
use crate::error::{ErrorKind, Result};

/// A core module that does not say which world it is for is a `plugin`.
pub fn wrap(mut module: Vec<u8>, adapter: Option<&str>) -> Result<Vec<u8>> {
    const NOTE: &str = "export crash-note: func() -> list<u8>;";
    let (mut has_world, mut has_note) = (false, false);
    for payload in wasmparser::Parser::new(0).parse_all(&module).flatten() {
        match payload {
            wasmparser::Payload::CustomSection(section) => {
                has_world |= section.name().starts_with("component-type");
            }
            wasmparser::Payload::ExportSection(exports) => {
                has_note =
                    (exports.into_iter().flatten()).any(|export| export.name == "crash-note");
            }
            _ => {}
        }
    }
    let declare = |module: &mut Vec<u8>, more: &str| {
        let mut resolve = wit_parser::Resolve::default();
        let wit = format!("{WIT}world built {{ include plugin; {more} }}");
        let package = resolve.push_str("plugin.wit", &wit)?;
        let world = resolve.select_world(&[package], Some("built"))?;
        let canonical_names = false;
        embed_component_metadata(
            module,
            &resolve,
            world,
            StringEncoding::UTF8,
            canonical_names,
        )
    };
    let mut encode = || {
        let mut encoder = ComponentEncoder::default();
        if let Some(adapter) = adapter {
            let mut adapter = wat::parse_str(adapter)?;
            declare(&mut adapter, NOTE)?;
            encoder.adapter("wasi_snapshot_preview1", &adapter)?;
        } else if !has_world {
            declare(&mut module, if has_note { NOTE } else { "" })?;
        }
        encoder.validate(true).module(&module)?.encode()
    };
    encode().map_err(|cause| {
        ErrorKind::Build {
            problem: "what the compiler made is no plugin; check that the source declares one, \
                      and calls nothing outside itself"
                .into(),
            output: format!("{cause:#}"),
        }
        .into()
    })
}
