reel_find_library(curl curl curl/curl.h)
reel_find_library(crypto crypto openssl/evp.h)
