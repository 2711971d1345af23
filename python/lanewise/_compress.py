compress = NotImplemented
count_true = NotImplemented
