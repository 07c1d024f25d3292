;; A plugin with one step. guest.rs fills in the names in braces.
;; The code here keeps to the upper half of the first page; the rest of the memory is the test's.
(component
  {parts}
  (core module $main
    {imports}
    {memory}
    (export "memory" (memory 0))
    (data $manifest "{manifest}")
    (global $heap (mut i32) (i32.const 0x9000))
    (global $emitted (mut i32) (i32.const 0))

    (func (export "describe") (result i32)
      (memory.init $manifest (i32.const 0x8000) (i32.const 0) (i32.const {manifest_length}))
      (i32.store (i32.const 0x8200) (i32.const 0x8000))
      (i32.store (i32.const 0x8204) (i32.const {manifest_length}))
      (i32.const 0x8200))

    (func (export "prepare") (param i32 i32) (result i32)
      {prepare}
      (i32.store (i32.const 0x8200) (i32.const 0))
      (i32.const 0x8200))

    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      {realloc}
      (global.get $heap)
      (global.set $heap (i32.add (global.get $heap) (local.get $size))))

    ;; The record's first four words are $a to $d. Unless the step returns a result of its own,
    ;; the new record is what it emitted.
    (func (export "migrate")
      (param i32) (param $old i32) (param $length i32)
      (param $context i32) (param $context_length i32)
      (result i32)
      (local $a i32) (local $b i32) (local $c i32) (local $d i32)
      (if (i32.ge_u (local.get $length) (i32.const 16))
        (then
          (local.set $a (i32.load (local.get $old)))
          (local.set $b (i32.load offset=4 (local.get $old)))
          (local.set $c (i32.load offset=8 (local.get $old)))
          (local.set $d (i32.load offset=12 (local.get $old)))))
      {step}
      (call $replaced (i32.const 0x8400) (global.get $emitted)))

    (func $replaced (param $start i32) (param $length i32) (result i32)
      (i64.store (i32.const 0x8200) (i64.const 0x1_0000_0000))
      (i32.store (i32.const 0x8208) (local.get $start))
      (i32.store (i32.const 0x820c) (local.get $length))
      (i64.store (i32.const 0x8210) (i64.const 0))
      (i32.const 0x8200))

    (func $emit (param $word i32)
      (i32.store offset=0x8400 (global.get $emitted) (local.get $word))
      (global.set $emitted (i32.add (global.get $emitted) (i32.const 4))))

    (func $emit_i64 (param $value i64)
      (call $emit (i32.wrap_i64 (local.get $value)))
      (call $emit (i32.wrap_i64 (i64.shr_u (local.get $value) (i64.const 32)))))

    (func $emit_v128 (param $value v128)
      (call $emit_i64 (i64x2.extract_lane 0 (local.get $value)))
      (call $emit_i64 (i64x2.extract_lane 1 (local.get $value))))

    (func $emit_checksum (param $at i32) (param $end i32)
      (local $sum i64)
      (loop $words
        (local.set $sum
          (i64.mul
            (i64.add (i64.rotl (local.get $sum) (i64.const 7)) (i64.load (local.get $at)))
            (i64.const 0x9e37_79b9_7f4a_7c15)))
        (br_if $words
          (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 8))) (local.get $end))))
      (call $emit_i64 (local.get $sum)))

    ;; Fills with bytes that differ from their neighbours, so that any copy among them shows.
    (func $scramble (param $at i32) (param $end i32)
      (loop $words
        (i64.store (local.get $at)
          (i64.mul
            (i64.extend_i32_u (i32.add (local.get $at) (i32.const 1)))
            (i64.const 0x9e37_79b9_7f4a_7c15)))
        (br_if $words
          (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 8))) (local.get $end)))))

    {items})
  (core instance $main (instantiate $main {arguments}))
  (alias core export $main "memory" (core memory $memory))
  (alias core export $main "realloc" (core func $realloc))

  (type $outcome (variant (case "unchanged") (case "replaced" (list u8)) (case "dropped")))
  (type $migrated (record (field "outcome" $outcome) (field "losses" (list string))))
  (func $describe (result string)
    (canon lift (core func $main "describe") (memory $memory)))
  (func $prepare (param "parameters" string) (result (result (error string)))
    (canon lift (core func $main "prepare") (memory $memory) (realloc $realloc)))
  (func $migrate (param "step" u32) (param "old" (list u8)) (param "context" string)
    (result (result $migrated (error string)))
    (canon lift (core func $main "migrate") (memory $memory) (realloc $realloc) {options}))
  (instance $migrations
    (export "outcome" (type $outcome))
    (export "migrated" (type $migrated))
    (export "describe" (func $describe))
    (export "prepare" (func $prepare))
    (export "migrate" (func $migrate)))
  (export "upcaster:plugin/migrations@1.0.0" (instance $migrations)))
