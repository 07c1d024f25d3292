//! Turns a component into one that can be rewound after each record.
//!
//! The result has the same parts, with every write marked, between two new core instances: the
//! bookkeeping (`marks.wat`) and the driver (`driver.wat`).

mod added;
mod body;
mod effect;
pub mod layout;
mod links;
mod module;
mod neighbours;
mod shape;
mod switch;

use wasm_encoder::reencode::{Reencode, ReencodeComponent};
use wasm_encoder::{
    Alias, CanonicalFunctionSection, CanonicalOption, Component, ComponentAliasSection,
    ComponentExportKind, ComponentExportSection, ComponentSectionId, ComponentTypeSection,
    ComponentValType, ExportKind, InstanceSection, ModuleArg, ModuleSection, PrimitiveValType,
    RawSection,
};
use wasmparser::types::TypesRef;
use wasmparser::{Instance, MemoryType, Payload, Validator, WasmFeatures};

use self::added::GuestGlobal;
use self::layout::{ADDED_MEMORY_MAX_PAGES, BEGIN_EXPORT, MARKS_EXPORT, RUN_EXPORT, marks};
use self::links::{Lift, Links};
use self::shape::Shape;
use super::binary::{part, sections};

/// The features whose every effect is known to [`effect`]. Adding one means adding its effects.
const REWINDABLE: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::RELAXED_SIMD)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::WIDE_ARITHMETIC)
    .union(WasmFeatures::COMPONENT_MODEL);

/// Changes whenever the rewriter does, so that the compile cache cannot outlive it.
pub const REVISION: u64 = xxhash_rust::const_xxh3::xxh3_64(
    concat!(
        include_str!("added.rs"),
        include_str!("body.rs"),
        include_str!("copy.wat"),
        include_str!("effect.rs"),
        include_str!("lower.wat"),
        include_str!("neighbours.rs"),
        include_str!("driver.wat"),
        include_str!("layout.rs"),
        include_str!("links.rs"),
        include_str!("marks.wat"),
        include_str!("mod.rs"),
        include_str!("module.rs"),
        include_str!("shape.rs"),
        include_str!("switch.rs"),
    )
    .as_bytes(),
);

/// Why a component cannot be rewound.
#[derive(Debug)]
pub struct Unsupported(pub String);

impl Unsupported {
    fn new(reason: &str) -> Self {
        Self(reason.to_owned())
    }
}

impl<E: std::error::Error> From<E> for Unsupported {
    fn from(error: E) -> Self {
        Self(format!("it cannot be rewritten: {error}"))
    }
}

pub fn rewrite(original: &[u8]) -> Result<Vec<u8>, Unsupported> {
    // Once it is known to be valid as it stands, its code cannot name anything added below.
    let types = Validator::new_with_features(REWINDABLE)
        .validate_all(original)
        .map_err(|error| {
            let feature = error.message();
            Unsupported(format!(
                "it uses a feature that cannot be rewound ({feature})"
            ))
        })?;
    let links = Links::trace(original)?;
    let migrate = links
        .migrate
        .ok_or_else(|| Unsupported::new("its `migrate` does not lead to a core function"))?;
    let shapes = (links.modules.iter())
        .map(|module| Shape::of(module, &links.stateful_imports))
        .collect::<Result<Vec<_>, _>>()?;
    let (memory, globals) = guest_state(&links, &shapes)?;

    let mut component = Component::new();
    add_module(&mut component, &added::marks_module(memory)?);
    component.section(InstanceSection::new().instantiate::<_, &str>(0, []));
    copy_guest(&mut component, original, &shapes)?;
    let calls_host = !links.stateful_imports.is_empty();
    add_module(
        &mut component,
        &added::driver_module(memory, &globals, calls_host)?,
    );
    let driver = instantiate_driver(&mut component, types.as_ref(), migrate, &globals);
    export_driver(&mut component, types.as_ref(), driver);
    Ok(component.finish())
}

/// The one memory, and every global, that a record can change.
fn guest_state(
    links: &Links,
    shapes: &[Shape],
) -> Result<(MemoryType, Vec<GuestGlobal>), Unsupported> {
    let mut memories = Vec::new();
    let mut globals = Vec::new();
    for (instance, module) in (0..).zip(&links.instances) {
        let Some(module) = module else { continue };
        let shape = &shapes[*module as usize];
        memories.extend(shape.memory);
        globals.extend(shape.written_globals.iter().map(|&index| GuestGlobal {
            instance: shifted(instance),
            index,
            ty: shape.globals[index as usize],
        }));
    }
    match memories[..] {
        [memory] if memory.maximum == Some(ADDED_MEMORY_MAX_PAGES) => Err(Unsupported::new(
            "its memory declares the maximum size that marks the sandbox's own",
        )),
        [memory] => Ok((memory, globals)),
        _ => Err(Unsupported::new("it has several memories")),
    }
}

/// The bookkeeping module and its instance take index 0 of their spaces.
fn shifted(index: u32) -> u32 {
    index + 1
}

struct Shift;

impl Reencode for Shift {
    type Error = !;
}

impl ReencodeComponent for Shift {
    fn instance_index(&mut self, index: u32) -> u32 {
        shifted(index)
    }
}

fn copy_guest(new: &mut Component, original: &[u8], shapes: &[Shape]) -> Result<(), Unsupported> {
    let mut modules = 0;
    for payload in sections(original) {
        match payload? {
            Payload::ModuleSection {
                unchecked_range, ..
            } => {
                let module = module::rewrite(part(original, unchecked_range), &shapes[modules])?;
                new.section(&ModuleSection(&module));
                modules += 1;
            }
            Payload::InstanceSection(section) => {
                let mut instances = InstanceSection::new();
                for instance in section {
                    match instance? {
                        Instance::Instantiate { module_index, args } => {
                            let args = args.iter().map(|arg| (arg.name, shifted(arg.index)));
                            let args = args.chain([(marks::INSTANCE, 0)]);
                            instantiate(&mut instances, shifted(module_index), args);
                        }
                        bundle => Shift.parse_instance(&mut instances, bundle)?,
                    }
                }
                new.section(&instances);
            }
            Payload::ComponentAliasSection(section) => {
                let mut aliases = ComponentAliasSection::new();
                Shift.parse_component_alias_section(&mut aliases, section)?;
                new.section(&aliases);
            }
            Payload::CustomSection(_) => {}
            other => {
                if let Some((id, range)) = other.as_section() {
                    let data = part(original, range);
                    new.section(&RawSection { id, data });
                }
            }
        }
    }
    Ok(())
}

fn add_module(component: &mut Component, data: &[u8]) {
    let id = ComponentSectionId::CoreModule.into();
    component.section(&RawSection { id, data });
}

fn instantiate<S: AsRef<str>>(
    instances: &mut InstanceSection,
    module: u32,
    args: impl Iterator<Item = (S, u32)>,
) {
    let args: Vec<_> = args
        .map(|(name, instance)| (name, ModuleArg::Instance(instance)))
        .collect();
    instances.instantiate(module, args);
}

/// Returns the driver's instance index.
fn instantiate_driver(
    component: &mut Component,
    original: TypesRef,
    migrate: Lift,
    globals: &[GuestGlobal],
) -> u32 {
    let guest = shifted(original.core_instance_count());
    let mut instances = InstanceSection::new();
    instances.export_items([
        ("memory", ExportKind::Memory, migrate.memory),
        ("realloc", ExportKind::Func, migrate.realloc),
        ("migrate", ExportKind::Func, migrate.function),
    ]);
    let owners = globals.chunk_by(|a, b| a.instance == b.instance);
    let args = owners
        .map(|globals| globals[0].instance)
        .map(|owner| (added::instance_import(owner), owner))
        .chain([("marks".to_owned(), 0), ("guest".to_owned(), guest)]);
    instantiate(&mut instances, shifted(original.module_count()), args);
    component.section(&instances);
    guest + 1
}

fn export_driver(component: &mut Component, original: TypesRef, driver: u32) {
    let mut aliases = ComponentAliasSection::new();
    for (instance, name, kind) in [
        (driver, "memory", ExportKind::Memory),
        (driver, "realloc", ExportKind::Func),
        (driver, "begin", ExportKind::Func),
        (driver, "run", ExportKind::Func),
        (0, "memory", ExportKind::Memory),
        (0, "view", ExportKind::Func),
    ] {
        aliases.alias(Alias::CoreInstanceExport {
            instance,
            kind,
            name,
        });
    }
    let [realloc, begin, run, view] = [0, 1, 2, 3].map(|n| original.function_count() + n);
    let [bytes, begin_type, run_type, view_type] =
        [0, 1, 2, 3].map(|n| original.component_type_count() + n);
    let [batch_memory, marks_memory] = [0, 1].map(|n| original.memory_count() + n);

    let bytes = ComponentValType::Type(bytes);
    let number = ComponentValType::Primitive(PrimitiveValType::U32);
    let flag = ComponentValType::Primitive(PrimitiveValType::Bool);
    let mut types = ComponentTypeSection::new();
    types.defined_type().list(PrimitiveValType::U8);
    (types.function())
        .params([("pages", number), ("output", number), ("snapshot", flag)])
        .result(Some(bytes));
    (types.function())
        .params([("step", number), ("calls", bytes)])
        .result(Some(flag));
    (types.function())
        .params::<_, ComponentValType>([])
        .result(Some(bytes));

    let options = [
        CanonicalOption::Memory(batch_memory),
        CanonicalOption::Realloc(realloc),
    ];
    let mut lifts = CanonicalFunctionSection::new();
    lifts.lift(begin, begin_type, options);
    lifts.lift(run, run_type, options);
    lifts.lift(view, view_type, [CanonicalOption::Memory(marks_memory)]);

    let mut exports = ComponentExportSection::new();
    let names = [BEGIN_EXPORT, RUN_EXPORT, MARKS_EXPORT];
    for (index, name) in (original.component_function_count()..).zip(names) {
        exports.export(name, ComponentExportKind::Func, index, None);
    }
    component.section(&aliases).section(&types);
    component.section(&lifts).section(&exports);
}
