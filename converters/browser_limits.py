LITERT_DTYPES = ("float32", "int32", "uint8")
