include(${CMAKE_CURRENT_LIST_DIR}/checks.cmake)

run(--json)
read_results(first_order_error second_order_error free_slope penalised_slope)

# The op gives sqrt(2) - 1 at -2 and the golden ratio at 1, and its derivatives are right.
expect(output MATCHES "0.414.*1.618")
expect(${first_order_error} LESS 1e-6 AND ${second_order_error} LESS 1e-6)

# The penalty holds the slope near 1, where the fit alone wants it steep.
expect(${free_slope} GREATER 2 AND ${penalised_slope} GREATER 0.9 AND ${penalised_slope} LESS 1.3)

# Run again, it takes the slopes from its checkpoints.
set(first_slope ${penalised_slope})
run(--json)
read_results(penalised_slope)
expect(output MATCHES "has finished already" AND ${penalised_slope} EQUAL ${first_slope})

expect_left_alone(penalised/model.safetensors)
