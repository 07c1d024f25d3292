//! One call of a step, beside the same code in an Extism plugin, whose calls are not isolated.

#![allow(unsafe_code, reason = "Extism comes as a C library")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::{fs, mem, ptr, slice};

use wasmtime::{Result, ensure};

use crate::Target::AtLeast;
use crate::sandbox::{Case, RECORDS, Way, best_times, one_at_a_time, upcaster};
use crate::{judge, peers, players, plugin};

type Plugin = *mut c_void;
type New = extern "C" fn(*const u8, u64, *const c_void, u64, bool, *mut *mut c_char) -> Plugin;
type Call = extern "C" fn(Plugin, *const c_char, *const u8, u64) -> i32;
type OutputLength = extern "C" fn(Plugin) -> u64;
type OutputData = extern "C" fn(Plugin) -> *const u8;

pub fn run() -> Result<()> {
    let stats = Case {
        plugin: "player",
        domain: "stats",
        step: 2,
        records: (0..RECORDS).map(players::stats).collect(),
    };
    let typed = Case {
        plugin: "fixtures/typed",
        domain: "player",
        step: 0,
        records: (0..RECORDS).map(|id| players::json(id).into()).collect(),
    };
    for (what, case, function, target) in [
        ("8 to 12 bytes", stats, c"widen_stats", 100.0),
        ("Typed JSON of 233 bytes", typed, c"health_to_ratio", 4.0),
    ] {
        println!("{what}, per call on one thread");
        let mut ways = [
            ("Extism (not isolated)", extism(&case, function)?),
            ("upcaster", upcaster(&case, false)?),
            ("upcaster, one record at a time", one_at_a_time(&case)?),
        ];
        let times = best_times(&case, &mut ways, <[u8]>::to_vec)?;
        judge("Extism / upcaster", times[0] / times[1], AtLeast(target));
    }
    Ok(())
}

fn extism<'a>(case: &'a Case, function: &'a CStr) -> Result<Way<'a>> {
    let library = peers::installed("lib/*/site-packages/extism_sys/libextism_sys.*")?;
    let library = CString::new(library.into_os_string().into_encoded_bytes())?;
    // SAFETY: the path ends in a NUL, and the library is never closed.
    let library = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW) };
    ensure!(!library.is_null(), "cannot load Extism");
    let names = [
        c"extism_plugin_new",
        c"extism_plugin_call",
        c"extism_plugin_output_length",
        c"extism_plugin_output_data",
    ];
    // SAFETY: the library is open, and each name ends in a NUL.
    let symbols = names.map(|name| unsafe { libc::dlsym(library, name.as_ptr()) });
    ensure!(!symbols.contains(&ptr::null_mut()), "Extism's API changed");
    // SAFETY: these are the functions' types in `extism.h`.
    let (new, call, output_length, output_data) = unsafe {
        (
            mem::transmute::<*mut c_void, New>(symbols[0]),
            mem::transmute::<*mut c_void, Call>(symbols[1]),
            mem::transmute::<*mut c_void, OutputLength>(symbols[2]),
            mem::transmute::<*mut c_void, OutputData>(symbols[3]),
        )
    };
    let (wasm, error) = (fs::read(plugin("peers/extism"))?, &mut ptr::null_mut());
    let plugin = new(
        wasm.as_ptr(),
        wasm.len() as u64,
        ptr::null(),
        0,
        false,
        error,
    );
    ensure!(!plugin.is_null(), "Extism refused the plugin");
    Ok(Box::new(move |sink| {
        for record in &case.records {
            let status = call(
                plugin,
                function.as_ptr(),
                record.as_ptr(),
                record.len() as u64,
            );
            ensure!(status == 0, "the Extism plugin failed");
            let (data, length) = (output_data(plugin), output_length(plugin));
            // SAFETY: the output lasts until the next call.
            sink(unsafe { slice::from_raw_parts(data, length as usize) });
        }
        Ok(())
    }))
}
