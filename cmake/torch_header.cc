// Gives the precompiled LibTorch header a target to be built in.
