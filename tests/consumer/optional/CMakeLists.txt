# A project that can do without reel.
cmake_minimum_required(VERSION 3.22)
project(optional CXX)

find_package(reel QUIET)
message(STATUS "reel_FOUND is ${reel_FOUND}")
find_package(reel)
