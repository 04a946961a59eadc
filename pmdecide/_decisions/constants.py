"""Numbers that several parts of deciding share."""

# A probability that is off by no more than this is off by floating-point error alone.
ROUNDING = 1e-9

# Shares that were rounded to two decimals, as in 0.33 three times, may miss one by this much.
MOST_SUM_ERROR = 0.02

# Deciding takes no seed from the user, and the same inputs must give the same answers.
SEED = 0

# Rows in one block of work: enough to hide Python's overhead, and few enough to share among threads.
ROWS_AT_ONCE = 2**14

# Numbers in one block of draws. Each thread then holds some tens of megabytes at most.
DRAW_BLOCK_CELLS = 2**21

# However many draws there are, a block has this many rows to spread its overhead over.
LEAST_DRAW_BLOCK_ROWS = 4
