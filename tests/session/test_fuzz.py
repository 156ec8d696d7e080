from tests.studies.fuzz_scripts import fuzz


def test_a_slice_of_the_script_fuzzer():
    outcomes, crashes = fuzz(1500, seed=1)
    assert not crashes
    assert outcomes["ran"] > 100
