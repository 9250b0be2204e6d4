"""What predicts the murder rate of a US state? The data ships with statsmodels."""

from statsmodels.datasets import statecrime

from stepwise import stepwise

df = statecrime.load_pandas().data
print(stepwise("murder ~ .", df, direction="forward"))
