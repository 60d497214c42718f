/* shmem_generic.h: C11's type-generic calls. Each chooses by the type of its first buffer. */
#ifndef TUTTI_SHMEM_GENERIC_H
#define TUTTI_SHMEM_GENERIC_H

/* clang-format off */
#define TUTTI_SHMEM_CASE(name, Type, datatype, prefix, stem) , Type: prefix##name##stem
#define TUTTI_SHMEM_CHOOSE(TYPES, prefix, stem, buffer) \
    _Generic(*(buffer) TYPES(TUTTI_SHMEM_CASE, prefix, stem))
#define TUTTI_SHMEM_BY_FIRST(TYPES, stem, buffer, ...) \
    TUTTI_SHMEM_CHOOSE(TYPES, shmem_, stem, buffer)(buffer, __VA_ARGS__)
#define TUTTI_SHMEM_BY_SECOND(TYPES, stem, team, buffer, ...) \
    TUTTI_SHMEM_CHOOSE(TYPES, shmem_, stem, buffer)(team, buffer, __VA_ARGS__)
#define TUTTI_SHMEM_IN_CONTEXT(TYPES, stem, ctx, buffer, ...) \
    TUTTI_SHMEM_CHOOSE(TYPES, shmem_ctx_, stem, buffer)(ctx, buffer, __VA_ARGS__)

/* A call has a context if it has one argument more than `count`. */
#define TUTTI_SHMEM_AFTER_2(a, b, c, chosen, ...) chosen
#define TUTTI_SHMEM_AFTER_3(a, ...) TUTTI_SHMEM_AFTER_2(__VA_ARGS__)
#define TUTTI_SHMEM_AFTER_4(a, ...) TUTTI_SHMEM_AFTER_3(__VA_ARGS__)
#define TUTTI_SHMEM_AFTER_5(a, ...) TUTTI_SHMEM_AFTER_4(__VA_ARGS__)
#define TUTTI_SHMEM_AFTER_6(a, ...) TUTTI_SHMEM_AFTER_5(__VA_ARGS__)
#define TUTTI_SHMEM_AFTER_7(a, ...) TUTTI_SHMEM_AFTER_6(__VA_ARGS__)
#define TUTTI_SHMEM_BY_COUNT(count, TYPES, stem, ...) \
    TUTTI_SHMEM_AFTER_##count(__VA_ARGS__, TUTTI_SHMEM_IN_CONTEXT, TUTTI_SHMEM_BY_FIRST, )(TYPES, stem, __VA_ARGS__)

#define shmem_put(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_REALS, _put, __VA_ARGS__)
#define shmem_put_nbi(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_REALS, _put_nbi, __VA_ARGS__)
#define shmem_put_signal(...) TUTTI_SHMEM_BY_COUNT(7, TUTTI_SHMEM_DISTINCT_REALS, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) TUTTI_SHMEM_BY_COUNT(7, TUTTI_SHMEM_DISTINCT_REALS, _put_signal_nbi, __VA_ARGS__)
#define shmem_get(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_REALS, _get, __VA_ARGS__)
#define shmem_get_nbi(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_REALS, _get_nbi, __VA_ARGS__)
#define shmem_p(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_REALS, _p, __VA_ARGS__)
#define shmem_g(...) TUTTI_SHMEM_BY_COUNT(2, TUTTI_SHMEM_DISTINCT_REALS, _g, __VA_ARGS__)
#define shmem_iput(...) TUTTI_SHMEM_BY_COUNT(6, TUTTI_SHMEM_DISTINCT_REALS, _iput, __VA_ARGS__)
#define shmem_iget(...) TUTTI_SHMEM_BY_COUNT(6, TUTTI_SHMEM_DISTINCT_REALS, _iget, __VA_ARGS__)

#define shmem_atomic_fetch(...) TUTTI_SHMEM_BY_COUNT(2, TUTTI_SHMEM_DISTINCT_SWAPPED, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_SWAPPED, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_SWAPPED, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_SWAPPED, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_SWAPPED, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) TUTTI_SHMEM_BY_COUNT(5, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) TUTTI_SHMEM_BY_COUNT(2, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) TUTTI_SHMEM_BY_COUNT(2, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_WORDS, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) TUTTI_SHMEM_BY_COUNT(3, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) TUTTI_SHMEM_BY_COUNT(4, TUTTI_SHMEM_DISTINCT_BIT_WORDS, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _test, __VA_ARGS__)
#define shmem_test_all(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _test_all, __VA_ARGS__)
#define shmem_test_any(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _test_any, __VA_ARGS__)
#define shmem_test_some(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) TUTTI_SHMEM_BY_FIRST(TUTTI_SHMEM_DISTINCT_WATCHED, _test_some_vector, __VA_ARGS__)

#define shmem_alltoall(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_REALS, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_REALS, _alltoalls, __VA_ARGS__)
#define shmem_broadcast(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_REALS, _broadcast, __VA_ARGS__)
#define shmem_collect(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_REALS, _collect, __VA_ARGS__)
#define shmem_fcollect(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_REALS, _fcollect, __VA_ARGS__)
#define shmem_max_reduce(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_REALS, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_REALS, _min_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_SUMMED, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_SUMMED, _prod_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_BITS, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_BITS, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) TUTTI_SHMEM_BY_SECOND(TUTTI_SHMEM_DISTINCT_BITS, _xor_reduce, __VA_ARGS__)
#define TUTTI_SHMEM_FIRST(first, ...) first
#define shmem_sync(...) \
    _Generic(TUTTI_SHMEM_FIRST(__VA_ARGS__, ), shmem_team_t: shmem_team_sync, default: shmem_sync)(__VA_ARGS__)

/* Deprecated. */
#define shmem_fetch(...) shmem_atomic_fetch(__VA_ARGS__)
#define shmem_set(...) shmem_atomic_set(__VA_ARGS__)
#define shmem_swap(...) shmem_atomic_swap(__VA_ARGS__)
#define shmem_cswap(...) shmem_atomic_compare_swap(__VA_ARGS__)
#define shmem_inc(...) shmem_atomic_inc(__VA_ARGS__)
#define shmem_finc(...) shmem_atomic_fetch_inc(__VA_ARGS__)
#define shmem_add(...) shmem_atomic_add(__VA_ARGS__)
#define shmem_fadd(...) shmem_atomic_fetch_add(__VA_ARGS__)
/* clang-format on */

#endif
