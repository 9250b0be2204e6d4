"""Forward selection by cross-validation, by AIC and by BIC, against the lasso."""

import pandas as pd
from sklearn.datasets import make_regression
from sklearn.model_selection import KFold, train_test_split

from stepwise import compare

x, y = make_regression(n_samples=500, n_features=15, noise=0.1, random_state=42)
data = pd.DataFrame(x).add_prefix("x").assign(y=y)
train, test = train_test_split(data, test_size=0.2, random_state=42)

comparison = compare("y ~ .", train, test, cv=KFold(5))
print(comparison)
print()
for method, mse in comparison.table["mse"].items():
    print(f"{method:>6}: test MSE {mse:.15f}")
