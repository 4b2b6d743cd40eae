"""Turns a case into one that runs on a sanitized build."""

from __future__ import annotations

from dataclasses import replace

from runner import Case

HERE = "@SOURCE@/test/sanitized"
# For smipc alone, as in the unit program.
OPTIONS = {
    # GCC 12's runtime guesses the bounds of a library's thread-local data from its address, and
    # the leak check crashes where the guess is wrong.
    "ASAN_OPTIONS": "detect_leaks=1:detect_stack_use_after_return=1:intercept_tls_get_addr=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=0",
}
# What is added beside Open MPI and UCX, which are not instrumented.
JOB_OPTIONS = {
    "ASAN_OPTIONS": [
        # launch starts with smipc-run's preload ahead of the runtime.
        "verify_asan_link_order=0",
        # A suppression matches any frame that is kept, and Open MPI is below all of smipc.
        "malloc_context_size=2",
    ],
    "LSAN_OPTIONS": [f"suppressions={HERE}/leaks.supp", "print_suppressions=0"],
    "TSAN_OPTIONS": [
        f"suppressions={HERE}/races.supp",
        # Open MPI's headers order relaxed atomics with fences, which TSan does not follow.
        "force_seq_cst_atomics=1",
        # A suppression cannot match the earlier access once its stack is forgotten.
        "history_size=7",
    ],
}


def variant(case: Case, prefix: str, sanitizer: str) -> Case:
    env: dict[str, str | None] = dict(OPTIONS)
    if case.ranks or case.function:
        for name, options in JOB_OPTIONS.items():
            env[name] = ":".join(filter(None, [env.get(name), *options]))
        launch = f"@BUILD@/sanitize-{sanitizer}/test/sanitized/launch"
        env["OMPI_MCA_orte_fork_agent"] = env["PRTE_MCA_odls_base_exec_agent"] = launch
        env["LD_PRELOAD"] = "@BUILD@/test/sanitized/.libs/keep_loaded.so"
        # Newer runtimes crash where process_vm_readv fails, as it does when UCX probes with it.
        env["UCX_TLS"] = "^cma"
        # PMIx can map its stores at an address that the sanitizer keeps for itself. Across hosts
        # Open MPI 4.1 needs the older ones to know which ranks share a host.
        env["PMIX_MCA_gds"] = "^shmem2" if "two-hosts" in case.name else "hash"
        # Open MPI's hooks, which the UCX lane opens, overwrite the runtime's mmap and what follows.
        env["OMPI_MCA_memory"] = "^patcher"
        # On a busy machine these jobs are slow enough to draw smipc's advice on waits.
        tunings = ["slow_wait_warning=3600s", case.mca.get("pml_smipc_tuning")]
        if sanitizer == "address":
            # An object on a free list could be used after its end, unseen.
            tunings.append("free_list_length=0")
            # adapt never releases the module beneath it.
            env["OMPI_MCA_coll"] = "^adapt"
        if sanitizer == "thread":
            # By default UCX patches the code of mmap, which here is TSan's own, and crashes it.
            env["UCX_MEM_EVENTS"] = "no"
        env["OMPI_MCA_pml_smipc_tuning"] = ",".join(str(each) for each in tunings if each)
    return replace(
        case,
        name=f"{prefix}/{case.name}",
        sanitizer=sanitizer,
        env={**env, **case.env},
        timeout=3 * case.timeout,
        faces_mpi=False,
    )


def asan(case: Case) -> Case:
    """The case under ASan, LeakSanitizer and UBSan."""
    return variant(case, "asan", "address")


def tsan(case: Case) -> Case:
    return variant(case, "tsan", "thread")
