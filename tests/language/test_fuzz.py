from tests.studies.fuzz import fuzz


def test_a_slice_of_the_fuzzer():
    outcomes, crashes = fuzz(3000, seed=1)
    assert not crashes
    assert outcomes["ran"] > 200
