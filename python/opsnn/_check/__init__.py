"""The verifier behind `opsnn check`, the tests of the operators and the fuzzer's judge.

Every call has its tensors laid amid poison (`memory`), and what it did is examined by `trial`.
The calls and the expected values come from one of two sources:

    swept     Optimizers and plug-ins, with NumPy alone. `cases`, `samples` and `whole_range` make
              the calls, `references` and `errors` judge them, and `shrink` reduces a failure.
              For a plug-in that is not elementwise, `shaped_cases` and `shaped` do all that.
    sampled   All other operators, with PyTorch. `draw` makes the calls from the parameters,
              `oracle` judges them by the twin in ATen, and `table` holds the exceptions.
"""
