"""The CPU builds that the rest of the suite does not load."""

from tests.builds import instrumented


def test_baseline_instruction_set():
    result = instrumented.run_tests("tests/kernels", ATEN_CPU_CAPABILITY="default")
    instrumented.assert_passes(result, "cpu_baseline")


def test_under_address_sanitizer():
    library = instrumented.sanitised_cpu_library()
    result = instrumented.run_tests("tests/kernels", library=library)
    instrumented.assert_passes(result, library.stem.lstrip("_"))
