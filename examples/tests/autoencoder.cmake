include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)

# On generated shapes it learns, and writes a PNG of 16 by 3 framed images, enlarged twice.
run(--steps 60 --out shapes --json)
read_results(test_error pca_error)
expect(${test_error} LESS 0.03 AND ${pca_error} GREATER 0.001 AND ${pca_error} LESS 0.01)
expect_falling_losses(shapes 60 0.05 0.03)
file(READ ${WORK}/shapes/reconstructions.png png LIMIT 24 HEX)
expect(${png} MATCHES "^89504e47.*000003c0000000b4$")
expect_other_run("--steps is '60' there and '2' here" --steps 2 --out shapes)

# Writes both files of a data set. CMake cannot write a zero byte, so printf does the header.
function(write_images folder octal_count pixels)
  file(MAKE_DIRECTORY ${WORK}/${folder})
  foreach(part train t10k)
    set(path ${WORK}/${folder}/${part}-images-idx3-ubyte)
    execute_process(OUTPUT_FILE ${path} COMMAND_ERROR_IS_FATAL ANY COMMAND printf
      "\\0\\0\\10\\3\\0\\0\\0\\${octal_count}\\0\\0\\0\\34\\0\\0\\0\\34")
    file(APPEND ${path} "${pixels}")
  endforeach()
endfunction()

# 34 images, each brighter by 51/255 in one pixel of its own, vary equally in 33 directions. So
# 32 components miss one, and leave an error of 0.2^2 / (34 * 784) = 1.5006e-6.
string(REPEAT "0" 784 gap)
string(REPEAT "c${gap}" 34 pixels)
string(SUBSTRING "${pixels}" 0 26656 pixels)
write_images(dots 42 "${pixels}")
set(file ${WORK}/dots/t10k-images-idx3-ubyte)
file(ARCHIVE_CREATE OUTPUT ${file}.gz PATHS ${file} FORMAT raw COMPRESSION GZip)
file(REMOVE ${file})
run(--data dots --steps 1 --out dots --json)
read_results(pca_error)
expect(${pca_error} GREATER 1.499e-6 AND ${pca_error} LESS 1.502e-6)

write_images(cut 42 "${gap}")
write_images(long 1 "${gap}0")
write_images(none 0 "")
file(WRITE ${WORK}/text/train-images-idx3-ubyte "${gap}")
expect_refusal("there is no missing/train-images-idx3-ubyte" --data missing)
expect_refusal("should hold 34 images, but has 784 bytes" --data cut)
expect_refusal("goes on after its 1 images" --data long)
expect_refusal("has no images" --data none)
expect_refusal("is not an IDX file" --data text)
expect_refusal("cannot make the folder" --out shapes/losses.csv)
expect_left_alone(reconstructions.png --data dots)

# The test images are part of the run.
string(REPLACE "c" "d" pixels "${pixels}")
write_images(other 42 "${pixels}")
file(COPY ${WORK}/other/t10k-images-idx3-ubyte DESTINATION ${WORK}/dots)
expect_other_run("all the data is" --data dots --steps 1 --out dots)
