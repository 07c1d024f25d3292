;; The bookkeeping instance, which every guest module imports.
;; Names in braces are filled in from layout.rs.
(module
  (memory (export "memory") {PAGES} {MAX_PAGES})

  (start $start)
  (func $start
    (i32.store (i32.const {LOG_END}) (i32.const {LOG}))
    (i32.store (i32.const {LOG_CHECKED}) (i32.const {LOG}))
    (i32.store (i32.const {VISIBLE_PAGES}) (i32.const {INITIAL_PAGES})))

  ;; The whole memory, as a list<u8>.
  (func (export "view") (result i32)
    (i32.store offset=4 (i32.const {VIEW}) (i32.shl (memory.size) (i32.const 16)))
    (i32.const {VIEW}))

  ;; Raises the trap that a fresh instance would have raised.
  (func $out_of_bounds
    (i32.store (i32.const -4) (i32.const 0)))

  (func (export "mark_range") (param $start i32) (param $length i32)
    (local $card i32) (local $last i32) (local $end i32)
    (if (i64.gt_u
          (i64.add (i64.extend_i32_u (local.get $start)) (i64.extend_i32_u (local.get $length)))
          (i64.shl (i64.load32_u (i32.const {VISIBLE_PAGES})) (i64.const 16)))
      (then (call $out_of_bounds)))
    (if (i32.eqz (local.get $length)) (then (return)))
    (local.set $card (i32.shr_u (local.get $start) (i32.const {CARD_SHIFT})))
    (local.set $last
      (i32.shr_u
        (i32.sub (i32.add (local.get $start) (local.get $length)) (i32.const 1))
        (i32.const {CARD_SHIFT})))
    (loop $cards
      (if (i32.eqz (i32.load8_u offset={DIRTY} (local.get $card)))
        (then
          (i32.store8 offset={DIRTY} (local.get $card) (i32.const 1))
          (i32.store (local.tee $end (i32.load (i32.const {LOG_END}))) (local.get $card))
          (i32.store (i32.const {LOG_END}) (i32.add (local.get $end) (i32.const 4)))))
      (br_if $cards
        (i32.le_u (local.tee $card (i32.add (local.get $card) (i32.const 1))) (local.get $last)))))

  ;; A store beyond the visible memory lands in real memory, and is logged like any other.
  ;; Finding it here, before the memory grows or the record ends, keeps the inline marks short.
  (func $check_log (export "check_log")
    (local $entry i32)
    (local.set $entry (i32.load (i32.const {LOG_CHECKED})))
    (loop $entries
      (if (i32.lt_u (local.get $entry) (i32.load (i32.const {LOG_END})))
        (then
          (if (i32.ge_u
                (i32.shr_u (i32.load (local.get $entry)) (i32.const {CARDS_PER_PAGE_SHIFT}))
                (i32.load (i32.const {VISIBLE_PAGES})))
            (then (call $out_of_bounds)))
          (local.set $entry (i32.add (local.get $entry) (i32.const 4)))
          (br $entries))))
    (i32.store (i32.const {LOG_CHECKED}) (local.get $entry)))

  ;; How many pages the real memory lacks for the guest to grow by $delta. After the snapshot the
  ;; real memory is at its limit, so asking for these gets the answer that a fresh instance gets.
  (func (export "shortfall") (param $delta i32) (param $real i32) (result i32)
    (local $spare i32)
    (local.set $spare (i32.sub (local.get $real) (i32.load (i32.const {VISIBLE_PAGES}))))
    (select
      (i32.sub (local.get $delta) (local.get $spare))
      (i32.const 0)
      (i32.gt_u (local.get $delta) (local.get $spare))))

  ;; The guest's result of memory.grow, given the result of growing the real memory.
  (func (export "grown") (param $real_result i32) (param $delta i32) (result i32)
    (local $before i32)
    (if (i32.eq (local.get $real_result) (i32.const -1)) (then (return (i32.const -1))))
    (call $check_log)
    (local.set $before (i32.load (i32.const {VISIBLE_PAGES})))
    (i32.store (i32.const {VISIBLE_PAGES}) (i32.add (local.get $before) (local.get $delta)))
    (local.get $before)))
