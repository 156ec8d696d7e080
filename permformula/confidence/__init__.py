"""The default intervals. A statistic declares one as its `Quantity.interval`. Sees arrays only.

| Declare | For |
| --- | --- |
| nothing, which is `Widened()` | any smooth statistic; the limits never leave its range |
| `BootstrapT(error, freedom)` | a statistic with a standard error that holds under the design |
| `BootstrapT()` | a mean or its like, in any design: the error then comes from the jackknife |
| `Proportion`, `OrderStatistics` | shares and quantiles |
| `Transformed(estimate, function)` | a function of a statistic that does better on another scale |
| `Refused(cause, fix)` | a statistic for which no interval holds |

A new method is a subclass of `Method` that returns `Limits`.
"""
