<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the libraries: ../../install fetches them and compiles the sources. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tenure.lab</groupId>
  <artifactId>curator</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.curator</groupId>
      <artifactId>curator-recipes</artifactId>
      <version>5.9.0</version>
    </dependency>
  </dependencies>
</project>
