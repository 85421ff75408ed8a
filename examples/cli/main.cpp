// The qfuse command.
#include <qfuse/command/command.hpp>

int main(int argc, char** argv) { return qfuse::Command().run(argc, argv); }
