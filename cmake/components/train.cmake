reel_find_library(csv csv csv.h)
