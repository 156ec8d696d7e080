"""The sizes past which a formula is refused at once, rather than left to exhaust the machine."""

FORMULA_LENGTH = 50_000  # characters
NESTING = 80  # brackets and operators inside one another
TERMS = 2_000  # model terms after expansion, and also columns of a design
DESIGN_CELLS = 200_000_000  # rows times columns of a design, or of a table of indicators
TABLE_CELLS = 1_000_000  # levels times groups of a tally or a chi-square
ABSORBED = 5_000  # levels of absorbed factors, besides the one that has most
GROUPS = 1_000  # groups that are compared
ANALYSES = 10_000  # separate analyses: levels of by() times pairs of pairwise()
RESAMPLES = 100_000_000
KEPT_VALUES = 250_000_000  # resamples times quantities held in memory at once
LISTED = 50_000_000  # arrangements that an exact test lists one by one
LISTED_CELLS = 2_000_000_000  # those arrangements times the rows
EXPANDED_ROWS = 20_000_000  # cases that counts() or a sequence may turn into rows
DISTANCE_ROWS = 10_000  # rows whose distances are all held at once
STUDY_ROWS = 1_000_000  # of a study that power() simulates, and also the runs
SCRIPT_LENGTH = 1_000_000  # characters
CALL_DEPTH = 200  # a script's own functions, called inside one another
ROUNDS = 1_000_000  # of a loop, or of a do() that is not run on the kernels
VECTOR_LENGTH = 20_000_000  # values in a script's vector, list or table; characters in its text
PLOT_PARTS = 2_000  # bars, panels or colours in a script's plot
DOWNLOAD = 200_000_000  # bytes that a script reads from a URL
