compress = NotImplemented
