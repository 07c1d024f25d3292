//! Modules from wasm-smith, whose exports a step calls with arguments from its record.

use arbitrary::Unstructured;
use fastrand::Rng;
use upcaster::Limits;
use wasm_encoder::reencode::{Error, Reencode, utils};
use wasm_encoder::{Component, Instruction, MemArg, MemoryType, Module, RawSection};
use wasm_smith::{InstructionKind, InstructionKinds};
use wasmparser::types::EntityType;
use wasmparser::{Operator, Parser, ValType, Validator, WasmFeatures};

use crate::sandbox::compare::{Paths, Verdict, builder};
use crate::sandbox::effort;
use crate::sandbox::guest::{Guest, PAGE, record, switch};

const RECORDS: usize = 60;

/// Keeps addresses within the half page that `guest.wat` leaves alone.
const ADDRESS_MASK: u32 = 0x3fff;

/// Reading beyond the visible memory is where the paths differ. Each kind avoids that its own way.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Checks every access itself, and so may grow its memory.
    Careful,
    /// May trap and write in bulk, in a memory that cannot grow.
    Reckless,
}

/// Gives the module room for `guest.wat`, and makes more of its addresses valid.
impl Reencode for Kind {
    type Error = !;

    fn memory_type(&mut self, memory: wasmparser::MemoryType) -> Result<MemoryType, Error> {
        Ok(MemoryType {
            minimum: 1,
            maximum: (*self == Self::Reckless).then_some(1),
            ..utils::memory_type(self, memory)
        })
    }

    fn mem_arg(&mut self, memarg: wasmparser::MemArg) -> Result<MemArg, Error> {
        let mut memarg = utils::mem_arg(self, memarg)?;
        memarg.offset &= u64::from(ADDRESS_MASK);
        Ok(memarg)
    }

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Result<Instruction<'a>, Error> {
        match operator {
            // A careful module's checks use smaller ones.
            Operator::I32Const { value } if value as u32 > 2 * PAGE => {
                Ok(Instruction::I32Const(value & ADDRESS_MASK as i32))
            }
            _ => utils::instruction(self, operator),
        }
    }
}

fn module(random: &mut Rng) -> Vec<u8> {
    use InstructionKind::*;
    let mut kind = random.choice([Kind::Careful, Kind::Reckless]).unwrap();
    // With every kind allowed, the hundreds of numeric instructions crowd out the stores.
    let mut instructions = vec![Memory, Variable, Parametric];
    instructions.extend(
        [Control, NumericInt, Numeric, Vector, Table]
            .iter()
            .filter(|_| random.u8(..3) == 0),
    );
    let config = wasm_smith::Config {
        disallow_traps: kind == Kind::Careful,
        allowed_instructions: InstructionKinds::new(&instructions),
        export_everything: true,
        allow_start_export: false,
        max_imports: 0,
        min_types: 4,
        max_types: 8,
        min_funcs: 12,
        max_funcs: 12,
        max_instructions: 200,
        min_memories: 1,
        max_memory32_bytes: PAGE.into(),
        memory_offset_choices: wasm_smith::MemoryOffsetChoices(1, 0, 0),
        max_globals: 8,
        max_data_segments: 3,
        max_element_segments: 3,
        max_elements: 8,
        max_table_elements: 16,
        wide_arithmetic_enabled: true,
        exceptions_enabled: false,
        gc_enabled: false,
        memory64_enabled: false,
        reference_types_enabled: false,
        threads_enabled: false,
        ..wasm_smith::Config::default()
    };
    let mut entropy = vec![0; 20_000];
    random.fill(&mut entropy);
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap();
    module.ensure_termination(200).unwrap();
    let mut tamed = Module::new();
    (kind.parse_core_module(&mut tamed, Parser::new(0), &module.to_bytes())).unwrap();
    tamed.finish()
}

fn argument((place, ty): (usize, &ValType)) -> String {
    let word = format!("(local.get ${})", ["b", "c", "d"][place % 3]);
    match ty {
        ValType::I64 => format!("(i64.extend_i32_u {word})"),
        ValType::F32 | ValType::F64 => format!("({ty}.convert_i32_u {word})"),
        ValType::V128 => format!("(i32x4.splat {word})"),
        _ => word,
    }
}

/// Emits the value on top of the stack.
fn emit(ty: &ValType) -> &'static str {
    match ty {
        ValType::I32 => "(call $emit)",
        ValType::I64 => "(call $emit_i64)",
        ValType::F32 => "(i32.reinterpret_f32) (call $emit)",
        ValType::F64 => "(i64.reinterpret_f64) (call $emit_i64)",
        ValType::V128 => "(call $emit_v128)",
        ValType::Ref(_) => "(ref.is_null) (call $emit)",
    }
}

/// A plugin that calls the module's function `$a`, and emits its results, memory and globals.
/// Also returns the number of functions.
fn plugin(module: &[u8]) -> (Vec<u8>, u32) {
    let types = Validator::new_with_features(WasmFeatures::all()).validate_all(module);
    let types = types.unwrap();
    let (mut imports, mut memory, mut calls) = (String::new(), String::new(), Vec::new());
    let mut state =
        "(call $emit (memory.size)) (call $emit_checksum (i32.const 0) (i32.const 0x8000))"
            .to_owned();
    for (index, (name, export)) in types.as_ref().core_exports().unwrap().enumerate() {
        let name = String::from_iter(name.bytes().map(|byte| format!("\\{byte:02x}")));
        let import = |item: String| format!("(import \"smith\" \"{name}\" {item})\n");
        match export {
            EntityType::Func(ty) | EntityType::FuncExact(ty) => {
                let ty = types[ty].unwrap_func();
                let [params, results] = [ty.params(), ty.results()]
                    .map(|types| String::from_iter(types.iter().map(|ty| format!(" {ty}"))));
                imports += &import(format!(
                    "(func $e{index} (param{params}) (result{results}))"
                ));
                let arguments = String::from_iter(ty.params().iter().enumerate().map(argument));
                let emits = String::from_iter(ty.results().iter().rev().map(emit));
                calls.push(format!("(call $e{index} {arguments}) {emits}"));
            }
            EntityType::Global(global) => {
                let ty = global.content_type;
                imports += &import(match global.mutable {
                    true => format!("(global $e{index} (mut {ty}))"),
                    false => format!("(global $e{index} {ty})"),
                });
                state += &format!("(global.get $e{index}) {}", emit(&ty));
            }
            EntityType::Memory(_) => memory = import("(memory 1)".to_owned()),
            EntityType::Table(_) | EntityType::Tag(_) => {}
        }
    }
    let guest = Guest {
        parts: "(core module $smith) (core instance $smith (instantiate $smith))",
        arguments: r#"(with "smith" (instance $smith))"#,
        imports: &imports,
        memory: Some(&memory),
        step: &format!("{} {state}", switch(&calls)),
        ..Guest::default()
    };
    (
        with_first_module(&guest.bytes(), module),
        calls.len() as u32,
    )
}

/// The text format cannot hold a binary module, so it takes the place of an empty one.
fn with_first_module(component: &[u8], module: &[u8]) -> Vec<u8> {
    let mut payloads = Parser::new(0).parse_all(component);
    let (id, empty) = payloads.find_map(|p| p.unwrap().as_section()).unwrap();
    let mut start = Component::new();
    start.section(&RawSection { id, data: module });
    [start.as_slice(), &component[empty.end as usize..]].concat()
}

#[test]
fn arbitrary_modules_give_the_same_results_on_both_paths() {
    let limits = Limits {
        memory: 64 << 20,
        ..Limits::default()
    };
    let (mut modules, mut started, mut migrated) = (0, 0, 0);
    for mut random in effort::cases(60) {
        let (plugin, functions) = plugin(&module(&mut random));
        let builder = builder(&plugin).limits(limits);
        modules += 1;
        // A segment may lie beyond its memory or table.
        if let Err(error) = builder.clone().fresh_instances(true).build() {
            assert!(error.to_string().contains("failed in starting"), "{error}");
            assert!(builder.build().is_err());
            continue;
        }
        started += 1;
        let records = [(); RECORDS].map(|()| {
            let [b, c, d] = [(); 3].map(|()| random.u32(..=ADDRESS_MASK) >> random.u8(..14));
            record([random.u32(..functions), b, c, d])
        });
        let verdicts = Paths::build(builder).agree(&records);
        migrated += verdicts.into_iter().filter(Verdict::is_migrated).count();
    }
    let all = started * RECORDS;
    println!("\n{started} of {modules} modules started; {migrated} of {all} records were migrated");
    assert!(started > modules / 2 && migrated > all / 4);
}
