//! What can be learned of a plugin from its bytes, without compiling it.

use std::io::{BufReader, Read, Seek};
use std::ops::Range;

use wasm_encoder::ComponentSectionId;
use wasmparser::{
    BinaryReader, BinaryReaderError, Chunk, ComponentAlias, ComponentExternalKind,
    ComponentOuterAliasKind, ComponentType, ComponentTypeRef, InstanceTypeDeclaration, Parser,
    Payload, TypeBounds,
};

use super::wasi;

/// The interface that every plugin exports.
pub const CONTRACT: &str = "upcaster:plugin/migrations@1.0.0";

/// The custom section that may hold a copy of the manifest.
const MANIFEST_SECTION: &str = "upcaster-manifest";

/// The section to append to a component so that it carries this manifest.
pub fn manifest_section(manifest: &[u8]) -> Vec<u8> {
    use wasm_encoder::{ComponentSection, CustomSection};
    let (name, data) = (MANIFEST_SECTION.into(), manifest.into());
    let mut section = Vec::new();
    CustomSection { name, data }.append_to_component(&mut section);
    section
}

pub fn is_contract(export: &str) -> bool {
    export == CONTRACT
}

/// The payloads of a component itself, skipping over the modules and components within it.
pub fn sections(component: &[u8]) -> impl Iterator<Item = Result<Payload<'_>, BinaryReaderError>> {
    let mut parser = Parser::new(0);
    let mut rest = Some(component);
    std::iter::from_fn(move || {
        let bytes = rest.take()?;
        let (mut consumed, payload) = match parser.parse(bytes, true) {
            Ok(Chunk::Parsed { consumed, payload }) => (consumed, payload),
            Ok(Chunk::NeedMoreData(_)) => return None,
            Err(error) => return Some(Err(error)),
        };
        match &payload {
            Payload::ModuleSection {
                unchecked_range, ..
            }
            | Payload::ComponentSection {
                unchecked_range, ..
            } => consumed += (unchecked_range.end - unchecked_range.start) as usize,
            Payload::End(_) => return Some(Ok(payload)),
            _ => {}
        }
        rest = bytes.get(consumed..);
        Some(Ok(payload))
    })
}

/// The bytes of a valid component that a payload of [`sections`] gives the range of.
pub fn part(component: &[u8], range: Range<u64>) -> &[u8] {
    &component[range.start as usize..range.end as usize]
}

/// All that [`examine`] looks at in a component of this `size`, read with no time spent on the
/// modules and components within it. Nothing, if it is no whole component.
pub fn without_code(component: impl Read + Seek, size: u64) -> Option<Vec<u8>> {
    const PREAMBLE: u64 = 8;
    const LONGEST_HEADER: u64 = 6;
    let code = [
        ComponentSectionId::CoreModule,
        ComponentSectionId::Component,
    ]
    .map(u8::from);
    let (mut component, mut kept) = (BufReader::new(component), Vec::new());
    let mut at = (&mut component)
        .take(PREAMBLE)
        .read_to_end(&mut kept)
        .ok()? as u64;
    while at < size && Parser::is_component(&kept) {
        let start = kept.len();
        let read = (&mut component).take(LONGEST_HEADER).read_to_end(&mut kept);
        let mut header = BinaryReader::new(&kept[start..], 0);
        let (id, length) = (header.read_u8().ok()?, header.read_var_u32().ok()?);
        let section = header.current_position() as u64 + u64::from(length);
        kept.truncate(start);
        component.seek_relative(-(read.ok()? as i64)).ok()?;
        match code.contains(&id) {
            true => component.seek_relative(section as i64).ok()?,
            false => _ = (&mut component).take(section).read_to_end(&mut kept).ok()?,
        }
        at += section;
    }
    (at == size && Parser::is_component(&kept)).then_some(kept)
}

/// Checks that `bytes` are a component that exports the contract and imports only WASI.
/// Returns the copy of its manifest, if it carries one.
pub fn examine(bytes: &[u8]) -> Result<Option<&[u8]>, String> {
    if Parser::is_core_wasm(bytes) {
        return Err("it is a core WebAssembly module, not a component; \
                    wrap it with `wasm-tools component new`"
            .into());
    }
    if !Parser::is_component(bytes) {
        return Err("it is not a WebAssembly component; use the `.wasm` file \
                    that building the plugin produces"
            .into());
    }
    let damaged = |cause: &dyn std::fmt::Display| {
        format!("the component is damaged ({cause}); build or copy it again")
    };
    let outline = Outline::read(bytes).map_err(|error| damaged(&error))?;
    if !outline.complete {
        return Err(damaged(&"it is cut short"));
    }
    if !outline.exports.iter().any(|name| is_contract(name)) {
        let exports = match outline.exports.as_slice() {
            [] => "nothing".to_owned(),
            names => format!("`{}`", names.join("`, `")),
        };
        return Err(format!(
            "it exports {exports}, not `{CONTRACT}`; build it for the world `upcaster:plugin/plugin`"
        ));
    }
    let mut foreign = outline.imports;
    foreign.retain(|import| wasi::interface(import).is_none());
    if !foreign.is_empty() {
        return Err(format!(
            "it imports `{}`, and a plugin may import only WASI 0.2; build it without those",
            foreign.join("`, `")
        ));
    }
    Ok(outline.manifest)
}

/// What a component imports besides types, sorted. Anything else imports nothing.
pub fn imports(bytes: &[u8]) -> Vec<String> {
    let mut imports = Outline::read(bytes).unwrap_or_default().imports;
    imports.sort_unstable();
    imports.into_iter().map(str::to_owned).collect()
}

#[derive(Default)]
struct Outline<'a> {
    imports: Vec<&'a str>,
    exports: Vec<&'a str>,
    manifest: Option<&'a [u8]>,
    complete: bool,
}

impl<'a> Outline<'a> {
    fn read(component: &'a [u8]) -> Result<Self, BinaryReaderError> {
        let mut outline = Self::default();
        // By the index of each type, whether it is of an interface that only defines types.
        let mut types = Vec::new();
        for payload in sections(component) {
            match payload? {
                Payload::ComponentTypeSection(section) => {
                    for ty in section {
                        types.push(only_defines_types(&ty?));
                    }
                }
                Payload::ComponentAliasSection(section) => {
                    for alias in section {
                        types.extend(names_a_type(&alias?).then_some(false));
                    }
                }
                Payload::ComponentImportSection(section) => {
                    for import in section {
                        let import = import?;
                        match import.ty {
                            ComponentTypeRef::Type(_) => types.push(false),
                            ComponentTypeRef::Instance(ty)
                                if types.get(ty as usize) == Some(&true) => {}
                            _ => outline.imports.push(import.name.name),
                        }
                    }
                }
                Payload::ComponentExportSection(section) => {
                    for export in section {
                        let export = export?;
                        types.extend((export.kind == ComponentExternalKind::Type).then_some(false));
                        outline.exports.push(export.name.name);
                    }
                }
                Payload::CustomSection(section) if section.name() == MANIFEST_SECTION => {
                    outline.manifest = Some(section.data());
                }
                Payload::End(_) => outline.complete = true,
                _ => {}
            }
        }
        Ok(outline)
    }
}

pub fn names_a_type(alias: &ComponentAlias) -> bool {
    matches!(
        alias,
        ComponentAlias::InstanceExport {
            kind: ComponentExternalKind::Type,
            ..
        } | ComponentAlias::Outer {
            kind: ComponentOuterAliasKind::Type,
            ..
        }
    )
}

/// Such an interface gives a plugin nothing to call. componentize-py's components import one.
fn only_defines_types(ty: &ComponentType) -> bool {
    let ComponentType::Instance(declarations) = ty else {
        return false;
    };
    let exports = declarations.iter().filter_map(|declared| match declared {
        InstanceTypeDeclaration::Export { ty, .. } => Some(ty),
        _ => None,
    });
    let mut exports = exports.peekable();
    exports.peek().is_some()
        && exports.all(|export| matches!(export, ComponentTypeRef::Type(TypeBounds::Eq(_))))
}
