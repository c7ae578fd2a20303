// See context.h. Nothing of this header is needed.
